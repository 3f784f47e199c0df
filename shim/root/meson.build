door_sources += files('dlsym_door.cpp', 'ending.cpp', 'instance.cpp', 'pytorch_watch.cpp', 'redirects.cpp')
