logic_sources += files(
  'accounts.cpp', 'graphs.cpp', 'meters.cpp', 'pools.cpp', 'report.cpp',
  'caches.cpp', 'side_table.cpp', 'virtual_memory.cpp', 'way_out.cpp',
  'demand.cpp', 'growth.cpp', 'tensors.cpp',
)
