"""An estimator's parameters as JSON: containers around the values of `serial`."""

from collections.abc import Collection, Mapping, Set
from typing import Any

import numpy as np

from ..data import Bins, serial
from .archive import PLAIN_KINDS
from .registry import Arrays, Header, Saved, class_of, kind_of

PARTS: dict[str, type] = {"Bins": Bins}
"""The dataclasses that a file may name. `gtn` adds its own as it is imported."""

_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
_TWISTER_WORDS = 624
# Deeper than this, a value could be written but overflow the stack when read.
_DEEPEST = 200


def pack_part(part: object) -> Header:
    kind = type(part).__name__
    if PARTS.get(kind) is not type(part):
        raise TypeError(f"{kind} is not part of quimb_att: save it with pickle.")
    return {"kind": kind} | {k: serial.dump(v) for k, v in vars(part).items()}


def unpack_part(fields: Header) -> Any:
    options = {k: serial.load(v) for k, v in fields.items() if k != "kind"}
    return PARTS[fields["kind"]](**options)


def pack(value: object, arrays: Arrays, depth: int = 0) -> Any:
    """``value`` as JSON, with the NumPy arrays in it added to ``arrays``."""
    if depth > _DEEPEST:
        raise TypeError(f"It nests over {_DEEPEST} deep: write a chain as one tuple.")
    if type(value) in PARTS.values():
        return {"part": pack_part(value)}
    if isinstance(value, Saved):
        header, own = value._pack()
        return {"model": [kind_of(type(value)), header, pack(own, arrays)]}
    if value is ...:
        return {"ellipsis": []}
    if isinstance(value, range):
        return {"range": [value.start, value.stop, value.step]}
    if isinstance(value, np.random.RandomState):
        return {"random": pack(value.get_state(legacy=False), arrays)}
    if isinstance(value, np.ndarray):
        if value.dtype.kind not in PLAIN_KINDS:
            return {"objects": pack(value.tolist(), arrays)}
        arrays[name := f"value{len(arrays)}"] = value
        return {"array": name}
    if isinstance(value, Mapping):
        return {"dict": pack(list(map(list, value.items())), arrays)}
    if isinstance(value, str | bytes) or not isinstance(value, Collection):
        return serial.dump(value)
    items = [pack(item, arrays, depth + 1) for item in value]
    if isinstance(value, tuple | Set):
        return {"tuple" if isinstance(value, tuple) else "set": items}
    return items


def unpack(data: Any, arrays: Arrays) -> Any:
    """Undo `pack`."""
    match data:
        case list():
            return [unpack(item, arrays) for item in data]
        case {"part": fields}:
            return unpack_part(fields)
        case {"model": [kind, header, own]}:
            return class_of(kind)._unpack(header, unpack(own, arrays))
        case {"ellipsis": _}:
            return ...
        case {"range": ends}:
            return range(*ends)
        case {"random": state}:
            return _random_state(unpack(state, arrays))
        case {"array": name}:
            return arrays[name]
        case {"objects": list(items)}:
            return np.fromiter(unpack(items, arrays), object)
        case {"dict": list(items)}:
            return dict(unpack(items, arrays))
        case {"tuple": list(items)}:
            return tuple(unpack(items, arrays))
        case {"set": list(items)}:
            return set(unpack(items, arrays))
    return serial.load(data)


def _random_state(state: Header) -> np.random.RandomState:
    # NumPy would read memory at any position that it is given.
    serial.require(
        state["bit_generator"] in _BIT_GENERATORS
        and 0 <= state["state"].get("pos", 0) <= _TWISTER_WORDS
        and state.get("buffer_pos", 0) >= 0,
        "its random state is impossible",
    )
    random = np.random.RandomState(getattr(np.random, state["bit_generator"])())
    random.set_state(state)  # type: ignore[arg-type]
    return random
