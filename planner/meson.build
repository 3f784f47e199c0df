planner_sources = files(
  'array_size.cpp', 'free_memory.cpp', 'graph_footprint.cpp', 'host_floor.cpp',
  'mpm/curve.cpp', 'mpm/plan.cpp', 'mpm/rate_file.cpp',
  'table/frame.cpp', 'table/libraries.cpp', 'table/line_groups.cpp', 'table/live_page.cpp',
  'table/naming.cpp', 'table/native_stack.cpp', 'table/python_stack.cpp',
  'table/record_file.cpp', 'table/record_reader.cpp', 'table/record_writer.cpp', 'table/side_table.cpp',
  'table/secrets.cpp', 'table/sites.cpp', 'table/this_run.cpp', 'table/timeline.cpp', 'table/timeline_reader.cpp',
  'table/unwinder.cpp', 'table/virtual_memory.cpp',
)
planner_unit = custom_target(output: 'planner_unit.cpp', input: planner_sources, kwargs: unit)
planner = declare_dependency(
  dependencies: cuda,
  link_with: static_library('planner', planner_unit, dependencies: [base, whole_program]),
)
