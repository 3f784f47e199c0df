door_sources += files('dlsym_hook.cpp', 'exit_handlers.cpp', 'instance.cpp', 'pytorch_watch.cpp', 'redirects.cpp')
