"""Measurements as quimb and qiskit hand them over."""

import numbers
import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

# qiskit puts a space between registers.
_DIGITS = re.compile(r"[0-9][0-9 ]*")


def _is_digits(item: object) -> bool:
    return isinstance(item, str) and bool(_DIGITS.fullmatch(item))


def _is_mps_sample(item: object) -> bool:
    """Whether it is a configuration and its probability."""
    match item:
        case tuple([list() | tuple() | np.ndarray(), probability]):
            return np.shape(probability) == ()
    return False


def characters(strings: list[Any], name: str) -> np.ndarray:
    """``(rows, sites)`` code points of strings of one length, without their spaces."""
    if not all(isinstance(text, str) for text in strings):
        raise ValueError(f"Some {name} are strings, and others are not.")
    array = np.strings.replace(np.array(strings), " ", "")
    lengths = np.strings.str_len(array)
    if (odd := lengths != lengths[0]).any():
        raise ValueError(
            f"The {name} differ in length: row {odd.argmax()} has "
            f"{lengths[odd][0]} characters, and row 0 has {lengths[0]}."
        )
    return array.view(np.uint32).reshape(len(array), -1)[:, : lengths[0]]


def _digits(strings: list[Any]) -> np.ndarray:
    digits = characters(strings, "bitstrings") - ord("0")
    if (odd := (digits > 9).any(1)).any():
        raise ValueError(f"{strings[odd.argmax()]!r} is not a string of digits.")
    return digits.astype(np.uint8)


def is_tally(data: object) -> bool:
    """Whether it maps bitstrings to numbers."""
    return (
        isinstance(data, Mapping)
        and bool(data)
        and all(map(_is_digits, data))
        and all(isinstance(value, numbers.Real) for value in data.values())
    )


def _refuse_unjoined(data: Any) -> None:
    """Name the remedy for measurements in the other forms that they come in."""
    if hasattr(type(data), "get_counts"):
        raise TypeError("Pass its get_counts(), with each key reversed.")
    parts = data.values() if isinstance(data, dict) else data
    first = next(iter(parts), None) if isinstance(data, dict | list | tuple) else None
    if hasattr(first, "outcomes") or is_tally(first):
        raise TypeError(
            "These are several sets of shots. Make one with "
            "Shots.joined([Shots(counts, basis), ...])."
        )


def as_rows(data: Any) -> Any:
    """Bitstrings, a tally's keys or an MPS's samples as rows, and all else as it is."""
    if isinstance(data, Iterator) and not (data := list(data)):
        raise ValueError("The generator is used up: keep its rows, as list(generator).")
    if is_tally(data):
        return _digits(list(data))
    _refuse_unjoined(data)
    if _is_digits(data):
        return _digits([data])
    flat = isinstance(data, np.ndarray) and data.ndim == 1 and data.dtype.kind in "UTO"
    if (flat or isinstance(data, list | tuple)) and len(data):
        if _is_digits(data[0]) and len(data[0]) > 1:
            return _digits(list(data))
        if _is_mps_sample(data[0]):
            return [list(sample[0]) for sample in data]
    return data


def with_tally(data: Any, weights: Any, counts: Any) -> tuple[Any, Any]:
    """The ``weights`` and ``counts`` of the rows, which a tally holds itself."""
    if not is_tally(data):
        return weights, counts
    values = np.array(list(data.values()), float)
    if weights is not None or counts is not None:
        raise ValueError("This mapping holds its own counts, so it takes no others.")
    if (values % 1).any():
        raise ValueError(
            "This mapping holds shares, and not counts. Multiply them by the number "
            "of shots, and round."
        )
    return None, values
