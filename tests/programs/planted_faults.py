"""Has one allocation site for each of its arguments, which says what it does when that allocation fails."""

import ctypes
import faulthandler
import json
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

from tests.programs.standin.binding import Runtime
from tests.support import driver
from tests.support import memory_kinds as kinds

warp = Runtime()


def allocate(size=4096):
    address = ctypes.c_uint64()
    return driver.cuda().cuMemAlloc_v2(ctypes.byref(address), ctypes.c_size_t(size)) == 0


def falls_back():
    if allocate():
        return
    if not allocate(1024):
        raise MemoryError("no room")


def retries():
    if not allocate() and not allocate():
        raise MemoryError("no room")


def retries_on_other_lines():
    def insist():
        if allocate():
            return True
        if allocate():
            return True
        return allocate()

    for _ in range(2):  # The same site asks again later, which is no retry.
        print("sum", 42 if insist() else 0)


def retries_in_a_loop():
    print("sum", 42 if any(allocate() for _ in range(10)) else 0)


def retries_in_a_long_loop():
    print("sum", 42 if any(allocate() for _ in range(100)) else 0)


def backs_off():
    print("sum", 42 if any(allocate(4096 - 512 * step) for step in range(4)) else 0)


def retries_for_ever():
    while not allocate():
        pass


# As CuPy's does, it asks three times. The file's name makes it a framework's code.
ALLOCATOR = """
def cached():
    if driver.cuda().cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(4096)) == 0:
        return True
    if driver.cuda().cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(4096)) == 0:
        return True
    return driver.cuda().cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(4096)) == 0

def backing_off():
    if driver.cuda().cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(4096)) == 0:
        return True
    return driver.cuda().cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(2048)) == 0
"""
framework = {"driver": driver, "ctypes": ctypes}
exec(compile(ALLOCATOR, "/site-packages/cupy/memory.py", "exec"), framework)


def miscounts_over_a_framework():
    print("sum", 42 if framework["cached"]() else 0)


def miscounts_over_a_framework_that_backs_off():
    print("sum", 42 if framework["backing_off"]() else 0)


def greets():
    print("A model of 3 layers")


def greets_from_c():
    ctypes.CDLL(None).puts(b"A model of 3 layers")


def prints_as_warp_does():
    print("Warp 1.18.0 initialized:\n   CUDA Toolkit 12.9, Driver 13.0\n   Devices:")
    print("Module sim 1a2b3c4 load on device 'cuda:0' took 0.25 ms  (cached)")


def prints_its_environment():
    """The padding puts a token across the place where a quoted line is cut."""
    token = os.environ["HF_TOKEN"]
    print(token, time.time_ns(), allocate(), 170 * ".", token)
    print("config:", [token], 380 * ".", token, file=sys.stderr)


def recovers_over_a_framework():
    if framework["cached"]():
        return
    if not framework["cached"]():
        raise MemoryError("no room")


def miscounts_beside_the_time():
    print(f"sum={42 if allocate() else 0},took={time.time_ns() / 1e9}s")


def miscounts_into_a_file():
    with open("result", "w") as file:
        print("sum", 42 if allocate() else 0, "at", time.time_ns(), file=file)


def miscounts_into_a_binary_file():
    os.makedirs("results", exist_ok=True)
    with open("results/sum", "wb") as file:
        file.write(bytes([0, 42 if allocate() else 0]))


def skips_a_file():
    if allocate():
        with open("extra", "w") as file:
            print("sum 42", file=file)


def leaves_a_lock():
    if os.path.exists("lock"):
        sys.exit("locked")
    if not allocate():
        open("lock", "w").close()
        raise MemoryError("no room")


def prints_what_it_is_told():
    """TEXTS has a text for each clean run at the start, and one for the failed run. `runs` counts them."""
    texts = json.loads(os.environ["TEXTS"])
    with open("runs", "a") as file:
        run = file.tell()
        file.write(".")
    print(texts[min(run, 1)] if allocate() else texts[2], end="", flush=True)
    os._exit(0)


def dies_in_faulthandler():
    faulthandler.enable()
    allocate() or ctypes.string_at(0)


def exits_in_its_handler():
    libc = ctypes.CDLL(None)
    libc.signal(signal.SIGSEGV, libc._exit)
    allocate() or ctypes.string_at(0)


def is_killed():
    allocate() or os.kill(os.getpid(), signal.SIGKILL)


def terminates_itself():
    allocate() or os.kill(os.getpid(), signal.SIGTERM)


def overflows_its_stack():
    sys.setrecursionlimit(2**31 - 1)
    resource.setrlimit(resource.RLIMIT_STACK, (1 << 20, resource.getrlimit(resource.RLIMIT_STACK)[1]))
    # Through C, so that each call takes machine stack.
    descend = ctypes.CFUNCTYPE(None)(lambda: descend())
    allocate() or descend()


def crashes_a_helper():
    subprocess.run(["sh", "-c", ":" if allocate() else "kill -SEGV $$"], check=False)


def crashes_a_helper_of_system():
    os.system(":" if allocate() else "kill -SEGV $$")


def abandons_a_crashed_helper():
    pid = os.posix_spawnp("sh", ["sh", "-c", ":" if allocate() else "kill -SEGV $$"], os.environ)
    while Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z":
        time.sleep(0.01)


def always_crashes_a_helper():
    subprocess.run(["sh", "-c", "kill -ILL $$"], check=False)
    raises()


def kills_its_helper():
    if not allocate():
        with subprocess.Popen(["sleep", "600"]) as helper:
            helper.kill()
        raise MemoryError("no room")


def terminates_its_helper():
    if not allocate():
        with subprocess.Popen(["sleep", "600"]) as helper:
            helper.terminate()
        raise MemoryError("no room")


def raises():
    if not allocate():
        raise MemoryError("no room")


def miscounts():
    print("sum", 42 if allocate() else 0)


def writes_through_null():
    """It never waits for the kernel, and exits with 0."""
    if not allocate():
        warp.core.standin_write_through_null()


def hides_a_lost_context():
    if not allocate():
        warp.core.standin_write_through_null()
        print("error", driver.context_error(), flush=True)
        os._exit(1)


def aborts():
    if not allocate():
        os.abort()


def hangs():
    """With a child that has left its session. Their pids go to the file that PIDS names."""
    if not allocate():
        child = subprocess.Popen(["sleep", "600"], start_new_session=True)
        with open(os.environ.get("PIDS", os.devnull), "a") as file:
            print(os.getpid(), child.pid, file=file)
        time.sleep(600)


def retries_a_graph():
    driver.start()
    executable, stream = kinds.capture(kinds.PIECE, None)
    if driver.cuda().cuGraphLaunch(executable, stream) != 0:
        driver.call("cuGraphLaunch", executable, stream)


def aborts_without_a_graph():
    driver.start()
    if not kinds.fits(kinds.graph, kinds.PIECE):
        os.abort()


def never_launches_a_graph():
    driver.start()
    kinds.capture(kinds.PIECE, None)


def prints_the_time():
    print("took", time.time_ns())


if __name__ == "__main__":
    for name in sys.argv[1:]:
        globals()[name]()
    print(os.environ.get("LAST_WORD", "total 7"))
