logic_sources += files('audit.cpp', 'needs.cpp', 'roles.cpp', 'signature.cpp')
door_sources += files(
  'allocators.cpp', 'attach.cpp', 'cub_start.cpp', 'dispatch.cpp', 'failure.cpp',
  'guarded_call.cpp', 'id_search.cpp', 'messages.cpp', 'python.cpp', 'reach.cpp',
  'reserve_first.cpp', 'screen.cpp', 'staging.cpp', 'warp_library.cpp',
)

# The assembler reports no dependency on what it embeds, so a change must show in the command line.
embedded = ''
foreach source : files('binding.py', 'newton_hook.py') + embedded_modules
  embedded += fs.hash(source, 'md5')
  fs.read(source)
endforeach
embedding = static_library('embedding', 'python_sources.S', dependencies: base,
                           cpp_args: ['-Wa,-I' + meson.project_source_root(), '-DEMBEDDED=' + embedded])
