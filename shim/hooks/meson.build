door_sources += files(
  'arrays.cpp', 'contexts.cpp', 'entry_points.cpp', 'graphs.cpp', 'memory.cpp', 'pointers.cpp', 'pools.cpp', 'queries.cpp',
  'driver_library.cpp', 'streams.cpp', 'unknown_functions.cpp', 'virtual_memory.cpp',
)
