driver_unit = custom_target(output: 'driver_unit.cpp', input: ['driver.cpp', 'mapped_host.cpp', 'nvml.cpp'], kwargs: unit)
cuda = declare_dependency(
  dependencies: common,
  link_with: static_library('driver', driver_unit, dependencies: base),
)
subdir('sim')
