"""The weights and counts of rows."""

import numpy as np
from numpy.typing import ArrayLike

from ..backends import to_host


def checked_weights(
    weights: ArrayLike, n_rows: int, name: str = "weights"
) -> np.ndarray:
    """Return one finite number for each row: none negative, and not all zero."""
    weights = np.asarray(to_host(weights), float)
    if weights.shape != (n_rows,):
        raise ValueError(
            f"{name} must hold one number for each of the {n_rows} rows, "
            f"but has shape {weights.shape}."
        )
    bad = ~np.isfinite(weights) | (weights < 0)
    if bad.any():
        row = int(bad.argmax())
        raise ValueError(
            f"The {name[:-1]} of row {row} is {weights[row]}: "
            f"{name} must be finite and not negative."
        )
    if not weights.any():
        raise ValueError(
            f"Every {name[:-1]} is zero, so there are no rows to learn from."
        )
    return weights


def checked_counts(counts: ArrayLike, n_rows: int) -> np.ndarray:
    """Return how many times each row was seen."""
    counts = checked_weights(counts, n_rows, "counts")
    if (broken := counts != np.round(counts)).any():
        row = int(broken.argmax())
        raise ValueError(
            f"The count of row {row} is {counts[row]}, which is not whole. "
            "Pass relative numbers as weights."
        )
    return counts


def effective_weights(
    weights: ArrayLike | None, counts: np.ndarray | None, n_rows: int
) -> np.ndarray | None:
    """Return what each row counts for, or None if each counts once.

    ``weights`` are relative, so they are scaled to Kish's effective number of rows,
    ``sum(w)**2 / sum(w**2)`` over all that were seen.
    """
    if weights is None:
        return counts
    weights = checked_weights(weights, n_rows)
    weights = weights / weights.max()
    totals = weights if counts is None else weights * counts
    if not totals.any():
        raise ValueError("Every row has a weight or a count of zero.")
    return totals * (totals.sum() / (totals @ weights))
