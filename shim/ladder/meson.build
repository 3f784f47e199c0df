logic_sources += files(
  'ceilings.cpp', 'driver_needs.cpp', 'dry_ranges.cpp', 'failures.cpp', 'graph_admission.cpp', 'ladder.cpp',
  'quarantine.cpp', 'reclaimer.cpp', 'reservation.cpp', 'spilling.cpp',
  'lender.cpp', 'loan_budget.cpp',
)
