import triton
import triton.language as tl


@triton.jit
def add_one_through(table):
    words = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32)) + tl.arange(0, 128)
    tl.store(words, tl.load(words) + 1)
