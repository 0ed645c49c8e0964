"""Names, labels and a schema's parts as JSON, and the checks on reading them back."""

import datetime as dt
import sys
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np

from .binned import Binned
from .categorical import Categorical
from .cells import CLOCKS, as_label
from .column import Column
from .column_choice import check_size
from .dtypes import NAMES, Dtype, named_zone, zone_name
from .frames import LIBRARIES, check_names
from .holes import WithHole
from .indexed import Graded, Indexed

FIELDS = ("sites", "columns", "form", "dtypes", "ignored")

_RECORDS: dict[str, type] = {
    "index": Indexed,
    "categorical": Categorical,
    "binned": Binned,
    "graded": Graded,
    "with_hole": WithHole,
    "dtype": Dtype,
}
_TAGS = {record: tag for tag, record in _RECORDS.items()}
# Written only when set, so that release 0.2.0 can read a file that needs none.
_OPTIONAL = {
    "layout",
    "arrow",
    "inner",
    "decimals",
    "bounds",
    "repeats",
    "blocks",
    "groups",
    "dim",
    "allowed",
}
_TYPES = {record: get_type_hints(record) for record in _TAGS}
_MICROSECOND = dt.timedelta(microseconds=1)


def dump(value: Any) -> Any:
    """Return ``value`` as JSON data. A tuple is a list, and other types are tagged."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if np.isfinite(value) else {"float": str(value)}
    if isinstance(value, tuple):
        return [dump(item) for item in value]
    if type(value) in _TAGS:
        kept = {
            name: dump(field)
            for name in value.__dataclass_fields__
            if (field := getattr(value, name)) or name not in _OPTIONAL
        }
        return {_TAGS[type(value)]: kept}
    if isinstance(value, np.generic):
        return dump(as_label(value))
    # Python's own times would lose their nanoseconds, and print differently.
    if pd := sys.modules.get("pandas"):
        if isinstance(value, pd.Timestamp):
            zone = value.tz and zone_name(value.tz)
            return {"timestamp": [value.isoformat(), value.unit, zone]}
        if isinstance(value, pd.Timedelta):
            return {"timedelta": [int(value.asm8.view("i8")), value.unit]}
        if isinstance(value, pd.Interval):
            return {"interval": [dump(value.left), dump(value.right), value.closed]}
        if isinstance(value, pd.Period):
            return {"period": [value.ordinal, value.freqstr]}
    for kind in (dt.datetime, dt.date, dt.time):
        if isinstance(value, kind):
            return {kind.__name__: value.isoformat()}
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, dt.timedelta):
        return {"duration": value // _MICROSECOND}
    raise TypeError(
        f"Cannot save {value!r}: names and labels must be strings, numbers, dates, "
        "durations, intervals or tuples of them."
    )


def _load_pandas(tag: str, body: Any) -> Any:
    import pandas as pd

    if tag == "timestamp":
        text, unit, zone = body
        stamp = pd.Timestamp(text).as_unit(unit)
        return stamp.tz_convert(named_zone(zone)) if zone else stamp
    if tag == "timedelta":
        return pd.Timedelta(np.timedelta64(*body))
    if tag == "period":
        return pd.Period(ordinal=body[0], freq=body[1])
    *ends, closed = load(body)
    # Some files hold the ends as Python's times, which an interval refuses.
    kinds = {dt.datetime: pd.Timestamp, dt.timedelta: pd.Timedelta}
    return pd.Interval(*(kinds.get(type(e), type(e))(e) for e in ends), closed)


def load(data: Any) -> Any:
    """Undo :func:`dump`. Nonsense raises ValueError, TypeError or LookupError."""
    if isinstance(data, list):
        return tuple(map(load, data))
    if not isinstance(data, dict):
        return data
    ((tag, body),) = data.items()
    if tag in _RECORDS:
        record = _RECORDS[tag](**{name: load(v) for name, v in dict(body).items()})
        require(_is_sound(record), f"an inconsistent {tag} entry")
        return record
    if tag in ("timestamp", "timedelta", "period", "interval"):
        return _load_pandas(tag, body)
    readers: dict[str, Any] = {
        "float": float,
        "date": dt.date.fromisoformat,
        "datetime": dt.datetime.fromisoformat,
        "duration": lambda ticks: ticks * _MICROSECOND,
        "time": dt.time.fromisoformat,
        "bytes": bytes.fromhex,
    }
    return readers[tag](body)


def require(condition: object, fault: str) -> None:
    """Raise ValueError about ``fault`` unless ``condition`` holds."""
    if not condition:
        raise ValueError(fault)


def _is_a(value: object, hint: Any) -> bool:
    """Whether a value has the type that an annotation gives."""
    if hint in (int, bool):
        return isinstance(value, hint)
    if get_origin(hint) is tuple:
        item = get_args(hint)[0]
        return isinstance(value, tuple) and all(_is_a(v, item) for v in value)
    return hint is Any or isinstance(value, int | float if hint is float else hint)


def _covers_states(states: tuple[int, ...], weights: tuple[float, ...]) -> bool:
    """Whether the states are 0, 1, 2, ..., each with some weight."""
    return bool(
        set(states) == set(range(len(set(states))))
        and all(0 <= weight < np.inf for weight in weights)
        and (np.bincount(np.array(states, int), weights) > 0).all()
    )


def _is_a_basis(record: Binned | Graded) -> bool:
    blocks, groups = record.blocks, record.groups
    return (
        len(blocks) == len(groups) == record.n_states >= record.dim
        and set(blocks) == set(range(len(set(blocks))))
        and groups[0] == 0
        and set(np.diff(groups).tolist()) <= {0, 1}
        and max(*blocks, groups[-1]) < record.dim
    )


def _is_sound(record: object) -> bool:
    if not all(_is_a(vars(record)[n], t) for n, t in _TYPES[type(record)].items()):
        return False
    match record:
        case Categorical(levels, states, shares, numeric):
            return (
                _covers_states(states, shares)
                and (record.holds_numbers or not numeric)
                and len(set(levels)) == len(levels) == len(states)
                and all(shares)
                and np.allclose(np.bincount(np.array(states, int), shares), 1)
                and (len(set(states)) < len(states) or list(states) == sorted(states))
            )
        case WithHole(inner, share):
            return 0 <= share < 1 and not inner.holes_are_values
        case Graded(count, spins, masses):
            sound = (
                len(masses) == count and not spins and all(0 < m <= 1 for m in masses)
            )
            return sound and _is_a_basis(record)
        case Binned(edges, weights, states, atoms, step, clock):
            return bool(
                _covers_states(states, weights)
                and len(edges) == len(states) + 1 > 1
                and np.isfinite(edges).all()
                and (np.diff(edges) > 0).all()
                and list(states) == sorted(states)
                and (
                    len(record.bounds) == 2 or (not record.bounds and max(weights) >= 1)
                )
                and all(
                    edges[0] <= x < edges[-1] for x in record.bounds + record.repeats
                )
                and 0 <= record.decimals <= 15
                and set(atoms) <= set(range(len(states)))
                and step >= 0
                and (clock is None or clock in CLOCKS or clock.startswith("period["))
                and (not record.dim or _is_a_basis(record))
            )
        case Indexed(count, spins):
            return count == 2 or not spins
    return isinstance(record, Dtype) and record.name in NAMES


def load_fields(data: Any) -> dict[str, Any]:
    """Return a schema's fields from its JSON, or raise ValueError."""
    try:
        fields = {name: load(data[name]) for name in FIELDS}
        sites, columns, form, dtypes, ignored = fields.values()
        require(_is_a((sites, ignored), tuple[tuple, ...]), "no list of sites")
        check_names(sites + ignored)
        require(sites and _is_a(columns, tuple[Column, ...]), "no list of columns")
        for site, column in zip(sites, columns, strict=True):
            check_size(site, column.size)
        typed = (Dtype,) * len(sites) if form in LIBRARIES else ()
        require(tuple(map(type, dtypes)) == typed, "wrong column types")
        if form is None:
            require(_is_a(columns, tuple[Indexed, ...]), "no form for its samples")
        elif form not in LIBRARIES:
            require(np.dtype(str(form)).kind in "biufOMm", "an unknown array type")
    except (ValueError, TypeError, LookupError, OverflowError) as error:
        raise ValueError(f"The saved schema is not valid: {error!r}.") from error
    return fields
