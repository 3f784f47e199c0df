project('vramguard', version: '0.1.0', meson_version: '>=1.3',
        default_options: ['cpp_std=gnu++20', 'buildtype=release', 'optimization=2', 'warning_level=2',
                          'b_asneeded=true'])

fs = import('fs')
python = import('python').find_installation(pure: false)
wheel = get_option('wheel')

# Sets cpp, cuda_root, cuda_include and plotly_js, or says what is lacking.
subdir('packaging/needs')

sanitizer = ','.join(get_option('b_sanitize'))
sanitized = sanitizer not in ['', 'none']

# A build for tests alone, which should be quick to make rather than to run.
quick = sanitized or get_option('optimization') == '0'

add_project_arguments('-fvisibility=hidden', '-ffunction-sections', '-fdata-sections',
                      '-Wno-missing-field-initializers', cpp.get_supported_arguments('-Wno-subobject-linkage'),
                      language: 'cpp')
if sanitizer.contains('address')
  add_project_arguments('-fno-sanitize-recover=all', language: 'cpp')
endif
if sanitized and cpp.get_id() == 'clang'
  # As with GCC: the runtime is a library that can be preloaded, locals stay on the stack, which the shim reads, and a
  # function of the driver's or Warp's may be called by any type with the same ABI.
  runtimes = run_command(cpp.cmd_array(), '-print-resource-dir', check: true).stdout().strip() / 'lib/linux'
  add_project_link_arguments('-shared-libsan', '-Wl,-rpath,' + runtimes, '-Wno-unused-command-line-argument',
                             language: 'cpp')
  add_project_arguments('-fsanitize-address-use-after-return=never', '-fno-sanitize=function',
                        '-Wno-unused-command-line-argument', language: 'cpp')
  add_project_arguments('-Wno-deprecated-declarations', language: 'cpp') # It finds them inside libstdc++ 12.
endif

base = declare_dependency(include_directories: '.', compile_args: ['-isystem', cuda_include],
                          dependencies: [dependency('threads'), dependency('dl')])

# An allocation passes through a dozen small functions in as many files. Optimised together, they take half the time.
whole_program = quick ? [] : declare_dependency(compile_args: '-flto', link_args: '-flto=auto')

# For code that a sanitizer's runtime reaches, through dlsym, before it has started. Unoptimised, it would call the
# instrumented copies of inline functions.
uninstrumented = ['-fno-sanitize=all', '-O2']

# For what must need only libc.
self_contained = ['-Wl,--gc-sections'] + (sanitized ? [] : ['-static-libstdc++', '-static-libgcc'])

# Most of the time that a file takes to compile goes on its headers, so related files are compiled as one unit:
#   custom_target(output: 'NAME_unit.cpp', input: SOURCES, kwargs: unit)
# The files of a unit share their anonymous namespaces. Meson's own unity build names the files by absolute paths, with
# which ccache could not serve a wheel's build. scripts/lint reads each file alone, and so checks its includes.
unit = {'command': [find_program('printf'), '#include "%s"\n', '@INPUT@'], 'capture': true}

# Where the command looks for the files that it needs.
own_folder = (wheel ? python.get_install_dir() : get_option('libdir')) / 'vramguard'

subdir('common')
subdir('cuda')
subdir('planner')
subdir('record')
subdir('vmm')
subdir('python')
subdir('shim')
subdir('cli')

# The two products stand at the top of the build folder, where the command looks for the shim.
# 64 KiB segments load on every aarch64 kernel.
shim_link_args = ['-Wl,--version-script=' + shim_exports.full_path(), '-Wl,-z,now', '-Wl,-z,nodelete',
                  '-Wl,-z,max-page-size=65536']
shim = shared_library('vramguard', link_whole: [shim_logic, shim_doors, dlsym_filter],
                      dependencies: [planner, record], link_args: shim_link_args + self_contained,
                      link_depends: shim_exports, install: true,
                      install_dir: wheel ? own_folder : get_option('libdir'))

# Apart, since nothing else is compiled differently for a wheel.
own_files = static_library('own_files', 'cli/own_files.cpp', dependencies: base,
                           cpp_args: [cli_args, '-DVRAMGUARD_IN_WHEEL=@0@'.format(wheel)])
executable('vramguard', cli_units, cpp_args: cli_args, link_with: [own_files, page],
           dependencies: [planner, record], link_args: self_contained, link_depends: death_watch, install: true)

subdir('packaging')
if get_option('tests')
  subdir('tests')
endif
