"""The weights of rows."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..backends import to_host

# Real counts of this many different rows include some small ones.
_MANY_ROWS, _LARGE_COUNT = 300, 20


def are_counts(weights: np.ndarray) -> bool:
    """Whether weights are whole, and so count repeats."""
    return bool((weights == np.round(weights)).all())


def refuse_unclear_counts(weights: np.ndarray, sizes: Sequence[int]) -> None:
    """Refuse what looks like survey weights, which as counts would be memorised."""
    used = weights[weights > 0]
    # A table that lists much of what is possible does have large counts throughout.
    sparse = np.log(sizes).sum() > np.log(100 * len(used))
    if (
        sparse
        and len(used) >= _MANY_ROWS
        and used.min() >= _LARGE_COUNT
        and are_counts(used)
    ):
        raise ValueError(
            f"The weights are whole numbers, which count repeats, but none of the "
            f"{len(used):,} is under {used.min():.0f}. If they are relative, as in a "
            "survey, pass weights / weights.mean(). If they are counts, pass "
            "numpy.repeat(data, weights, axis=0) with no weights."
        )


def checked_weights(weights: ArrayLike, n_rows: int) -> np.ndarray:
    """Return row weights as counts."""
    weights = np.asarray(to_host(weights), float)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"weights must hold one number for each of the {n_rows} rows, "
            f"but has shape {weights.shape}."
        )
    bad = ~np.isfinite(weights) | (weights < 0)
    if bad.any():
        row = int(bad.argmax())
        raise ValueError(
            f"The weight of row {row} is {weights[row]}: "
            "weights must be finite and not negative."
        )
    if not weights.any():
        raise ValueError("Every weight is zero, so there are no rows to learn from.")
    if not are_counts(weights):
        # Fractions are relative: they count for their effective number of rows.
        weights = weights / weights.max()
        weights = weights * (weights.sum() / (weights @ weights))
    return weights
