cli_sources = files(
  'command_line.cpp', 'launch.cpp', 'machine.cpp', 'main.cpp',
  'doctor.cpp', 'doctor/apart.cpp', 'doctor/driver.cpp', 'doctor/host.cpp', 'doctor/shim.cpp', 'doctor/trial.cpp',
  'doctor/python.cpp', 'doctor/warp.cpp',
  'free.cpp', 'plan.cpp', 'probe.cpp', 'report.cpp', 'report/records.cpp', 'run.cpp', 'sweep.cpp', 'top.cpp',
  'top/processes.cpp',
  'sweep/children.cpp', 'sweep/expected.cpp', 'sweep/grade.cpp', 'sweep/sweeper.cpp', 'sweep/trial.cpp',
)
bin_to_lib = fs.relative_to(get_option('prefix') / get_option('libdir'), get_option('prefix') / get_option('bindir'))
cli_args = ['-DVRAMGUARD_VERSION="@0@"'.format(meson.project_version()),
            '-DVRAMGUARD_BIN_TO_LIB="@0@"'.format(bin_to_lib)]

subdir('render')
