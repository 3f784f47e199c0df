logic_sources += files('dry_ranges.cpp', 'ladder.cpp', 'spilling.cpp')
logic_sources += files('lender.cpp', 'loan_budget.cpp')
