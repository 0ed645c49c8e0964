"""The weights of rows."""

from typing import Any

import autoray as ar
import numpy as np


def checked_weights(weights: Any, n_rows: int) -> np.ndarray:
    """Return row weights as counts."""
    if ar.infer_backend(weights) == "torch":
        weights = ar.to_numpy(weights)
    weights = np.asarray(weights, float)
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
    if (weights != np.round(weights)).any():
        # Fractions are relative: they count for their effective number of rows.
        weights = weights / weights.max()
        weights = weights * (weights.sum() / (weights @ weights))
    return weights
