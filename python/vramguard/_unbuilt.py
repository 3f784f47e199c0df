"""What would fit, when memory runs out before there is a solver: while an MPM model or one of its states is made."""

import traceback
from types import FrameType
from typing import Any

from . import _memory, _scene
from ._plan import Flag


def _is_newtons(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("newton.")


def _is_for_mpm(owner: Any) -> bool:
    import newton

    if isinstance(owner, newton.ModelBuilder):
        return bool(owner.has_custom_attribute("mpm:young_modulus"))
    return isinstance(owner, newton.Model) and hasattr(owner, "mpm")


def _bytes_made_so_far(variables: dict[str, Any]) -> int:
    """Of the model's and the state's arrays, which a smaller scene would mostly leave free."""
    import newton
    import warp as wp

    holders = [value for value in variables.values() if isinstance(value, newton.Model | newton.State)]
    arrays = [value for holder in holders for value in vars(holder).values() if isinstance(value, wp.array)]
    return sum({array.ptr: array.capacity for array in arrays}.values())


def advice() -> str | None:
    """None unless the calling thread is inside a method of an MPM model, or of its builder."""
    import warp as wp

    # Reading a frame's variables keeps them alive, so the program's own frames are left unread.
    frames = [frame for frame, _ in traceback.walk_stack(None) if _is_newtons(frame)]
    for frame in reversed(frames):
        owner = frame.f_locals.get("self")
        if _is_for_mpm(owner):
            ordinal = _scene.ordinal_of(wp.get_device(getattr(owner, "device", None)))
            if ordinal is None:
                return None
            room = _memory.free_bytes(ordinal) + _bytes_made_so_far(frame.f_locals)
            return _scene.question_for_model(owner, Flag.UNASKED | Flag.EAGER).ask(room).message.decode() or None
    return None
