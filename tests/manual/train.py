"""The manual's train.py: a job on the mock of PyTorch's allocator, which needs 320 MiB by default."""

import ctypes
import sys

from tests.support import driver
from tests.support.paths import PROGRAMS

driver.start()
allocator = ctypes.CDLL(str(PROGRAMS / "libc10_cuda.so"))
allocator.make_tensor.restype = ctypes.c_bool


def load_model():
    return allocator.make_tensor(ctypes.c_size_t(192 * driver.MIB))


def forward():
    return allocator.make_tensor(ctypes.c_size_t(4 * batch * driver.MIB))


def keep_history():
    allocator.make_tensor(ctypes.c_size_t(driver.MIB))
    allocator.drop_tensor(ctypes.c_size_t(0))  # Stands for the frees of a step.


batch = int(sys.argv[sys.argv.index("--batch") + 1]) if "--batch" in sys.argv else 32

# PyTorch asks a second time before it gives up.
if not all(any(stage() for _ in range(2)) for stage in (load_model, forward)):
    sys.exit(1)
for _ in range(100 if "--leak" in sys.argv else 0):
    keep_history()
print("loss 0.25")
