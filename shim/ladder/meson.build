logic_sources += files('dry_ranges.cpp', 'ladder.cpp', 'spilling.cpp', 'lender.cpp')
