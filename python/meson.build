# The part of the package that the shim carries, as shim/warp/python_sources.S lists it.
embedded_modules = files(
  'vramguard/_errors.py', 'vramguard/_memory.py', 'vramguard/_meter.py', 'vramguard/_native.py', 'vramguard/_newton.py',
  'vramguard/_plan.py', 'vramguard/_scene.py', 'vramguard/_unbuilt.py', 'vramguard/_watch.py',
)
