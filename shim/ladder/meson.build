logic_sources += files(
  'captures.cpp', 'ceilings.cpp', 'driver_needs.cpp', 'dry_ranges.cpp', 'failures.cpp', 'graph_admission.cpp',
  'ladder.cpp', 'lender.cpp', 'loan_budget.cpp', 'locator.cpp', 'quarantine.cpp', 'reclaimer.cpp', 'reservation.cpp',
  'spilling.cpp',
)
door_sources += files(
  'process_ladder.cpp',
)
