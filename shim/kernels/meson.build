logic_sources += files('kernel_loader.cpp')
