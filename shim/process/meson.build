logic_sources += files('captures.cpp', 'fences.cpp', 'locator.cpp')
door_sources += files('config.cpp')
