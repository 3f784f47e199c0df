"""Writes a rate file as earlier runs would have left it."""

from pathlib import Path

# As a Newton 1.8 program left it, eager and with graphs, on the simulated driver. It is never written again.
VERSION_1 = Path(__file__).with_name("rates-version-1")

_MASK = 2**64 - 1


def _mix(state, word):
    state = (state ^ word) * 0x9E3779B97F4A7C15 & _MASK
    return state ^ state >> 29


def render(*samples):
    """Each sample is a mode, a count of particles, bytes, and a scene."""
    text = "vramguard rates 1\n" + "".join(" ".join(map(str, sample)) + "\n" for sample in samples)
    state = 0
    for word in (*text.encode(), len(text.encode()) + 256):
        state = _mix(state, word)
    return f"{text}end {state:016x}\n"


def write(folder, *samples):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "rates").write_text(render(*samples))
