logic_sources += files(
  'access.cpp', 'allocator.cpp', 'blocks.cpp', 'deallocator.cpp', 'device_resources.cpp',
  'devices.cpp', 'flushers.cpp', 'graph_order.cpp', 'kernel_costs.cpp', 'linked_functions.cpp', 'pressure.cpp',
  'recordings.cpp', 'scheduler.cpp', 'space.cpp', 'spill.cpp', 'stalls.cpp', 'supply.cpp', 'swaps.cpp',
)
