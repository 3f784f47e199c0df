"""PyTorch's operators, for spill's audit. Usage: python -m tests.gpu.frameworks.audited PART PARTS FIRST

It runs every PARTS-th case from the FIRST on, and prints each one's number and name beforehand. A fault ends it.
"""

import contextlib
import functools
import itertools
import sys
import warnings

import torch
from torch import nn

SAMPLES = 3
FLOATS = (torch.float32, torch.bfloat16)
tensor = functools.partial(torch.randn, device="cuda")


def backward(result):
    results = result if isinstance(result, (tuple, list)) else [result]
    losses = [one.float().sum() for one in results if getattr(one, "requires_grad", False)]
    if losses:
        sum(losses).backward()


def samples_of(operator):
    for dtype in set(FLOATS) & set(operator.supported_dtypes("cuda")):
        samples = operator.sample_inputs("cuda", dtype, requires_grad=operator.supports_autograd)
        for sample in itertools.islice(samples, 0, 3 * SAMPLES, 3):
            with contextlib.suppress(RuntimeError, TypeError, NotImplementedError):  # Some are known not to work.
                backward(operator(sample.input, *sample.args, **sample.kwargs))


def optimizer(kind, **options):
    weights = [nn.Parameter(tensor(size)) for size in [70_000, 3, 1000] * 5]
    stepper = kind(weights, lr=0.1, **options)
    for _ in range(2):
        backward([weight.square() for weight in weights])
        for norm in (2, float("inf")):
            nn.utils.clip_grad_norm_(weights, 1, norm)
        stepper.step()


def products(dtype):
    for rows, depth, columns in itertools.product((1, 16, 1000), (64, 4096), (1, 2048)):
        a, b = (tensor(2, *shape, dtype=dtype, requires_grad=True) for shape in ((rows, depth), (depth, columns)))
        backward([a @ b, a[0] @ b[0], nn.functional.linear(a[0], b[0].T, b[0, 0]), a[0, 0] @ b[0, :, 0]])


def grouped_products():
    a, b = tensor(256, 128, dtype=torch.bfloat16), tensor(4, 64, 128, dtype=torch.bfloat16)
    torch._grouped_mm(a, b.transpose(1, 2), offs=torch.arange(64, 257, 64, device="cuda", dtype=torch.int32))


def tables_of_pointers():
    """ATen's own, and cuBLAS's."""
    torch._chunk_cat([tensor(100, 3), tensor(50)], 0, 4)
    torch.split_with_sizes_copy(tensor(100), [40, 60], out=[tensor(40), tensor(60)])
    torch.linalg.solve_triangular(tensor(16, 8, 8), tensor(16, 8, 8), upper=True)


def triton_with_a_table():
    from tests.gpu.frameworks.triton_kernels import add_one_through

    arrays = [torch.zeros(128, device="cuda") for _ in range(4)]
    add_one_through[(4,)](torch.tensor([array.data_ptr() for array in arrays], device="cuda"))
    assert all(array.sum().item() == 128 for array in arrays)


def attention(backend):
    for dtype, length in itertools.product(FLOATS, (1, 512)):
        inputs = [tensor(2, 8, size, 64, dtype=dtype, requires_grad=True) for size in (length, 512, 512)]
        with nn.attention.sdpa_kernel([backend, nn.attention.SDPBackend.MATH]):
            backward(nn.functional.scaled_dot_product_attention(*inputs, is_causal=length > 1))
            backward(nn.functional.scaled_dot_product_attention(*inputs, dropout_p=0.1))
            shared = [one[:, :2].detach().contiguous().requires_grad_() for one in inputs[1:]]
            backward(nn.functional.scaled_dot_product_attention(inputs[0], *shared, enable_gqa=True))


def convolutions(dtype, layout):
    layers = nn.Sequential(
        nn.Conv2d(3, 64, 7, stride=2, padding=3),
        nn.BatchNorm2d(64),
        nn.MaxPool2d(3, 2, 1),
        nn.Conv2d(64, 128, 3, padding=1),
        nn.GroupNorm(8, 128),
        nn.Conv2d(128, 128, 3, stride=2, padding=2, dilation=2, groups=4),
        nn.ConvTranspose2d(128, 256, 1),
    ).to("cuda", dtype, memory_format=layout)
    backward(layers(tensor(16, 3, 64, 64, dtype=dtype).contiguous(memory_format=layout)))


def large_rows():
    """Kernels that the samples are too small for."""
    table, rows = nn.Embedding(5000, 64).cuda(), torch.randint(5000, (8000,), device="cuda")
    logits = nn.LayerNorm(64).cuda()(table(rows)) @ table.weight.T
    backward([nn.functional.cross_entropy(logits, rows), logits[rows[:100]], logits.topk(3)[0], logits.cumsum(1)])
    backward([logits.sort()[0] for logits in (tensor(4, 100), tensor(4, 1000), tensor(4, 10_000))])
    backward(nn.RMSNorm(512).cuda()(tensor(64, 512)))


def scaled_by_frequency():
    rows = torch.randint(500, (64, 128), device="cuda")
    for kind in (nn.Embedding, nn.EmbeddingBag):
        backward(kind(500, 64, scale_grad_by_freq=True).cuda()(rows))


def compiled():
    layer = torch.compile(nn.TransformerEncoderLayer(256, 4, batch_first=True).cuda())
    backward(layer(tensor(8, 128, 256)))
    torch.compile(lambda weights: torch._foreach_mul_(weights, 0.5))([tensor(1000), tensor(3000)])


def cases():
    from torch.nn.attention import SDPBackend
    from torch.testing._internal.common_methods_invocations import op_db

    own = [
        (function,) for function in (compiled, triton_with_a_table, grouped_products, tables_of_pointers, large_rows)
    ]
    own += [(products, dtype) for dtype in (*FLOATS, torch.float16, torch.float64)]
    own += [(attention, getattr(SDPBackend, f"{name}_ATTENTION")) for name in ("FLASH", "EFFICIENT", "CUDNN")]
    own += itertools.product([convolutions], FLOATS, (torch.contiguous_format, torch.channels_last))
    own += [(functools.partial(optimizer, fused=True), kind) for kind in (torch.optim.AdamW, torch.optim.SGD)]
    foreach = (torch.optim.AdamW, torch.optim.SGD, torch.optim.RMSprop, torch.optim.Adagrad)
    own += [(functools.partial(optimizer, foreach=True), kind) for kind in foreach]
    named = [(f"{getattr(case[0], '__name__', 'optimizer')}{case[1:]}", functools.partial(*case)) for case in own]
    named += [(operator.name, functools.partial(samples_of, operator)) for operator in op_db]
    return [*named, ("scaled_by_frequency", scaled_by_frequency)]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    part, parts, first = map(int, sys.argv[1:])
    for number, (name, run) in list(enumerate(cases()))[part::parts]:
        if number >= first:
            print("case", number, name, flush=True)
            run()
            torch.cuda.synchronize()
