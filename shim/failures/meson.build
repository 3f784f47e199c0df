logic_sources += files('failure_reporter.cpp')
