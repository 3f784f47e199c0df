cli_sources += files(
  'html.cpp', 'json.cpp', 'ranks.cpp', 'run.cpp', 'site.cpp', 'sweep.cpp', 'symbols.cpp',
  'fit.cpp', 'growth.cpp', 'origins.cpp', 'summary.cpp', 'top.cpp', 'torch_snapshot.cpp', 'trace.cpp',
)

# The assembler reports no dependency on what it embeds, so a change must show in the command line.
page_args = ['-Wa,-I' + meson.project_source_root(), '-DPLOTLY_JS="@0@"'.format(plotly_js),
             '-DPLOTLY_HASH=' + fs.hash(plotly_js, 'md5')]
foreach name : ['page.html', 'figures.js', 'charts.js', 'page.js']
  fs.read('page' / name)
  page_args += '-D@0@_HASH=@1@'.format(name.underscorify(), fs.hash('page' / name, 'md5'))
endforeach
page = static_library('page', 'page/page.S', cpp_args: page_args)
