planner_sources = files(
  'array_size.cpp', 'free_memory.cpp', 'graph_footprint.cpp', 'host_floor.cpp',
  'mpm/curve.cpp', 'mpm/plan.cpp', 'mpm/rate_file.cpp',
)
planner_unit = custom_target(output: 'planner_unit.cpp', input: planner_sources, kwargs: unit)
planner = declare_dependency(
  dependencies: cuda,
  link_with: static_library('planner', planner_unit, dependencies: [base, whole_program]),
)
