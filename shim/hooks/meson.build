door_sources += files('driver_library.cpp', 'entry_points.cpp', 'unknown_functions.cpp')
