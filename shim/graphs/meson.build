logic_sources += files('graph_admission.cpp')
