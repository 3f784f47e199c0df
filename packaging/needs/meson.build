# Finds all that the build needs, and names all that it lacks in one line.
lacking_from_system = []
lacking_from_pypi = []

has_compiler = add_languages('cpp', native: false, required: false)
if has_compiler
  cpp = meson.get_compiler('cpp')
else
  lacking_from_system += 'g++'
endif

# Only their headers are used. Debian's spdlog and fmt are shared libraries, and libdw and libunwind are opened at run
# time.
packages = {
  'CLI/CLI.hpp': 'libcli11-dev',
  'elfutils/libdwfl.h': 'libdw-dev',
  'fmt/format.h': 'libfmt-dev',
  'nlohmann/json.hpp': 'nlohmann-json3-dev',
  'spdlog/logger.h': 'libspdlog-dev',
  'xxhash.h': 'libxxhash-dev',
}
if host_machine.cpu_family() == 'x86_64'
  packages += {'libunwind.h': 'libunwind-dev'}
endif
product_headers = packages.keys()
if get_option('tests') and not meson.is_cross_build()
  packages += {'gtest/gtest.h': 'libgtest-dev'}
endif
foreach header, package : packages
  if has_compiler
    found = cpp.has_header(header)
  else
    found = fs.exists('/usr/include' / header) or fs.exists('/usr/include/x86_64-linux-gnu' / header)
  endif
  if not found
    lacking_from_system += package
  endif
endforeach

find_file = [python, files('find_file.py')]

plotly_js = get_option('plotly')
if plotly_js == ''
  plotly_js = run_command(find_file, 'plotly/package_data/plotly.min.js', check: true).stdout().strip()
  if plotly_js == ''
    lacking_from_pypi += 'plotly==6.3.1'
  endif
elif not fs.is_absolute(plotly_js) or not fs.is_file(plotly_js)
  error('-Dplotly takes the absolute path of plotly.min.js, and there is no such file as', plotly_js)
endif

toolkits = [get_option('toolkit')]
if toolkits == ['']
  toolkits = [run_command(find_file, 'nvidia/cu13', check: true).stdout().strip(), '/usr/local/cuda']
endif
cuda_root = ''
foreach folder : toolkits
  header = folder / 'include/cuda.h'
  if cuda_root == '' and fs.is_absolute(header) and fs.exists(header) and fs.exists(folder / 'include/nvml.h')
    # Not fs.read, which refuses a file in the build folder, where scripts/setup.sh puts its Python packages.
    is_13 = run_command('grep', '-q', '#define CUDA_VERSION 13', header, check: false).returncode() == 0
    cuda_root = is_13 ? folder : ''
  endif
endforeach
if cuda_root == '' and get_option('toolkit') != ''
  error('-Dtoolkit takes the absolute path of a folder with CUDA 13\'s include/cuda.h and include/nvml.h, which',
        get_option('toolkit'), 'is not')
elif cuda_root == ''
  lacking_from_pypi += ['nvidia-cuda-crt==13.5.*', 'nvidia-cuda-runtime==13.5.*', 'nvidia-nvml-dev==13.5.*']
endif

remedies = []
if lacking_from_system.length() > 0
  remedies += 'sudo apt-get install ' + ' '.join(lacking_from_system)
endif
if lacking_from_pypi.length() > 0
  remedies += '\'@0@\' -m pip install \'@1@\''.format(python.full_path(), '\' \''.join(lacking_from_pypi))
endif
if remedies.length() > 0
  error('vramguard lacks packages to build with. On Debian or Ubuntu:', ' && '.join(remedies))
endif
message('CUDA\'s headers are from', cuda_root)

# pip unpacks the headers somewhere new for each build. Behind a link, they leave the compiler's command line the same,
# and ccache can serve it.
cuda_include = cuda_root / 'include'
if get_option('toolkit') == ''
  run_command('ln', '-sfn', cuda_include, meson.project_build_root() / 'cuda-include', check: true)
  cuda_include = 'cuda-include'
endif
