logic_sources += files('dry_ranges.cpp', 'kernel_loader.cpp', 'ladder.cpp', 'spilling.cpp', 'lender.cpp')
