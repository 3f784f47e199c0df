logic_sources += files('ceilings.cpp', 'reclaimer.cpp')
