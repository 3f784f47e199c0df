planner = declare_dependency(
  dependencies: cuda,
  link_with: static_library(
    'planner',
    'array_size.cpp', 'free_memory.cpp', 'graph_footprint.cpp', 'host_floor.cpp',
    'mpm/curve.cpp', 'mpm/plan.cpp', 'mpm/rate_file.cpp',
    cpp_pch: precompiled['standard'],
    dependencies: [base, whole_program],
  ),
)
