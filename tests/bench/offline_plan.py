"""How long a PyTorch step would take in less memory, under a plan that knows the future and pays only for its copies.

It owes nothing to vramguard: the step is recorded through PyTorch's dispatcher. Tensors move in pieces, with no waste
between them, and each direction of the link has its full rate. The victim is the piece that is needed last, among those
that have been idle for some share of the step. The best of several shares counts.
"""

import bisect
import collections
import itertools
import math
import weakref

PIECE = 32 << 20
LEAST_BYTES = 1 << 20
RESTS = (0, 0.01, 0.03, 0.1, 0.3)


def record(step):
    """Returns each operator's seconds, the pieces that it reads, those that it writes, and those that end after it."""
    import torch
    from torch.utils._python_dispatch import TorchDispatchMode
    from torch.utils._pytree import tree_leaves

    operators, known, numbers = [], {}, itertools.count()

    def end(address):
        operators[-1][3].extend(known.pop(address))

    def pieces_of(values):
        found = []
        for value in tree_leaves(values):
            storage = value.untyped_storage() if isinstance(value, torch.Tensor) and value.is_cuda else None
            if storage is None or storage.nbytes() < LEAST_BYTES:
                continue
            if storage.data_ptr() not in known:
                count = math.ceil(storage.nbytes() / PIECE)
                known[storage.data_ptr()] = [(next(numbers), storage.nbytes() // count) for _ in range(count)]
                weakref.finalize(storage, end, storage.data_ptr()).atexit = False
            found.append(known[storage.data_ptr()])
        return found

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, function, _types, arguments=(), keywords=None):
            marks = [torch.cuda.Event(enable_timing=True) for _ in range(2)]
            marks[0].record()
            result = function(*arguments, **(keywords or {}))
            marks[1].record()
            if function.is_view:
                return result
            parameters = zip(function._schema.arguments, arguments, strict=False)
            changed = [value for parameter, value in parameters if parameter.is_write]
            if isinstance(next(iter(arguments), None), (list, tuple)) and changed:
                # One call for many tensors runs as many kernels, each on a few of them.
                lists = [
                    value for value in arguments if isinstance(value, (list, tuple)) and len(value) == len(changed[0])
                ]
                groups = [
                    ([one[i] for one in lists], [one[i] for one in changed if one]) for i in range(len(changed[0]))
                ]
            elif "_foreach_" in str(function):
                lists = [value for value in arguments if isinstance(value, (list, tuple))]
                groups = [([one[i] for one in lists], [result[i]]) for i in range(len(result))]
            else:
                groups = [((arguments, keywords), (changed, result))]
            for read, written in groups:
                flat = [list(itertools.chain(*pieces_of(values))) for values in (read, written)]
                operators.append([(*marks, len(groups)), *flat, []])
            return result

    starts = []
    with Recorder():
        for _ in range(3):
            starts.append(len(operators))
            step()
    torch.cuda.synchronize()
    for operator in operators:
        start, stop, shares = operator[0]
        operator[0] = start.elapsed_time(stop) / 1000 / shares
    return [[*operator[:3], list(operator[3])] for operator in operators], starts


def seconds_of_middle_step(operators, starts, room, link, rest):
    uses = collections.defaultdict(list)
    for time, (_, read, written, _) in enumerate(operators):
        for piece in (*read, *written):
            uses[piece].append(time)
    resident, on_host, clean, ready = {}, set(), set(), collections.defaultdict(float)
    freed = collections.deque([(0.0, room)])  # Room, and when it can be had.
    free, clock, out_at, in_at, began = room, 0.0, 0.0, 0.0, 0.0

    def rank(piece, time):
        later = uses[piece][bisect.bisect_left(uses[piece], time) :][:1]
        return later != [time], time - resident[piece] >= rest * starts[1], later or [math.inf]

    for time, (seconds, read, written, ended) in enumerate(operators[: starts[2]]):
        began = clock if time == starts[1] else began
        for piece in dict.fromkeys((*read, *written)):
            if piece not in resident:
                while free < piece[1] and resident:
                    victim = max(resident, key=lambda one, time=time: rank(one, time))
                    del resident[victim]
                    if victim not in clean:
                        ready[victim] = out_at = max(out_at, ready[victim]) + victim[1] / link
                    on_host.add(victim)
                    freed.append((ready[victim], victim[1]))
                    free += victim[1]
                free, missing = free - piece[1], piece[1]
                while missing > 0 and freed:
                    when, size = freed.popleft()
                    ready[piece], missing = max(ready[piece], when), missing - size
                if missing < 0:
                    freed.appendleft((when, -missing))
                if piece in on_host:
                    ready[piece] = in_at = max(in_at, ready[piece]) + piece[1] / link
                    clean.add(piece)
            resident[piece] = time
            clock = max(clock, ready[piece])
        clock += seconds
        clean.difference_update(written)
        ready.update(dict.fromkeys((*read, *written), clock))
        for piece in ended:
            if resident.pop(piece, None) is not None:
                freed.append((clock, piece[1]))
                free += piece[1]
    return clock - began


def slowdown(operators, starts, bare_seconds, room, link):
    """Recording slows a step, so its operators' times are scaled to `bare_seconds` in all."""
    scale = bare_seconds / sum(operator[0] for operator in operators[starts[1] : starts[2]])
    scaled = [(operator[0] * scale, *operator[1:]) for operator in operators]
    return min(seconds_of_middle_step(scaled, starts, room, link, rest) for rest in RESTS) / bare_seconds
