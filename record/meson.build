record = declare_dependency(
  dependencies: cuda,
  link_with: static_library(
    'record',
    'frame.cpp', 'libraries.cpp', 'line_groups.cpp', 'live_page.cpp', 'naming.cpp', 'native_stack.cpp',
    'python_stack.cpp', 'record_file.cpp', 'record_reader.cpp', 'record_writer.cpp', 'secrets.cpp', 'sites.cpp',
    'this_run.cpp', 'timeline.cpp', 'timeline_reader.cpp', 'unwinder.cpp',
    cpp_pch: precompiled['standard'],
    dependencies: [base, whole_program],
  ),
)
