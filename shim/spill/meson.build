logic_sources += files(
  'allocation.cpp', 'arguments.cpp', 'backing.cpp', 'flushers.cpp', 'graph_order.cpp', 'host_share.cpp',
  'kernel_costs.cpp', 'linked_functions.cpp', 'moves.cpp', 'pressure.cpp', 'recordings.cpp', 'space.cpp', 'spill.cpp',
  'stalls.cpp', 'work.cpp',
)
