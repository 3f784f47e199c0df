logic_sources += files(
  'accounts.cpp', 'graphs.cpp', 'limit.cpp', 'meters.cpp', 'pools.cpp', 'report.cpp', 'usage.cpp',
  'caches.cpp', 'quarantine.cpp', 'reservation.cpp', 'side_table.cpp', 'virtual_memory.cpp', 'way_out.cpp',
)
