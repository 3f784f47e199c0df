logic_sources += files(
  'access.cpp', 'allocator.cpp', 'audit.cpp', 'blocks.cpp', 'closed_kernels.cpp', 'closed_work.cpp', 'contents.cpp',
  'conveyor.cpp', 'conveyor_moves.cpp', 'host_supply.cpp', 'overlap.cpp', 'products.cpp', 'users.cpp',
  'deallocator.cpp', 'device_resources.cpp',
  'devices.cpp', 'flushers.cpp', 'graph_order.cpp', 'hazards.cpp', 'kernel_costs.cpp', 'pressure.cpp',
  'recordings.cpp', 'scheduler.cpp', 'space.cpp', 'spill.cpp', 'stalls.cpp', 'supply.cpp', 'swaps.cpp',
)
