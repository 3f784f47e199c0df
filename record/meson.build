record_sources = files(
  'frame.cpp', 'libraries.cpp', 'line_groups.cpp', 'live_page.cpp', 'naming.cpp', 'native_stack.cpp',
  'python_stack.cpp', 'record_file.cpp', 'record_reader.cpp', 'record_writer.cpp', 'secrets.cpp', 'sites.cpp',
  'this_run.cpp', 'timeline.cpp', 'timeline_reader.cpp', 'trend.cpp', 'unwinder.cpp',
)
record_unit = custom_target(output: 'record_unit.cpp', input: record_sources, kwargs: unit)
record = declare_dependency(
  dependencies: cuda,
  link_with: static_library('record', record_unit, dependencies: [base, whole_program]),
)
