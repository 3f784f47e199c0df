logic_sources += files('captures.cpp', 'locator.cpp')
door_sources += files('config.cpp')
