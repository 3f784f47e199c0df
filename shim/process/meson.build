logic_sources += files('fences.cpp', 'locator.cpp')
door_sources += files('config.cpp')
