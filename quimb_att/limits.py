"""Sizes past which a request is refused before anything is allocated."""

import numbers
from typing import Any

import numpy as np
import psutil

MAX_BOND = 512
Seed = int | np.random.Generator | None


def check_count(name: str, value: Any, least: int = 1) -> int:
    """``value`` as an integer of at least ``least``."""
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Integral)
        or value < least
    ):
        raise ValueError(
            f"{name} must be an integer of at least {least}, not {value!r}."
        )
    return int(value)


def check_bond(name: str, value: Any) -> int:
    if check_count(name, value) > MAX_BOND:
        raise ValueError(
            f"{name}={value} is past the limit of {MAX_BOND}: one tensor would hold "
            f"{int(value) ** 3:,} entries. Use a smaller bond."
        )
    return int(value)


def check_positive(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real) or not float(value) > 0:
        raise ValueError(f"{name} must be a positive number, not {value!r}.")
    return float(value)


def check_memory(n_bytes: float, what: str, remedy: str) -> None:
    """Refuse an estimate that is more than half of this machine's memory."""
    total = psutil.virtual_memory().total
    if n_bytes > total / 2:
        raise ValueError(
            f"{what} would need about {n_bytes / 1e9:,.1f} GB, and the limit is half "
            f"of this machine's {total / 1e9:,.1f} GB of memory. {remedy}"
        )
