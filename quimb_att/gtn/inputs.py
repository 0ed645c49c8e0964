"""Check inputs and labels, and find the scale of the data."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..kernels import to_host
from .backends import Array, Params
from .layers import Space

RANGE = ("low", "span")
_PIXEL_MAX = 255
_FAR_OUTSIDE = 8


def check_shape(x: Array, space: Space) -> None:
    """Rows must be flat, or shaped like the sites with or without channels."""
    natural = space.shape if space.dim == 1 else (*space.shape, space.dim)
    flat = (space.sites, space.dim), (space.sites * space.dim,)
    allowed = (natural, (*space.shape, space.dim), *flat)
    if tuple(x.shape[1:]) not in allowed:
        raise ValueError(
            f"The model takes inputs of shape (rows, {', '.join(map(str, natural))}), "
            f"or the same with flat rows, not {tuple(x.shape)}."
        )


def check_unmasked(x: Any) -> None:
    if isinstance(x, np.ma.MaskedArray) and np.ma.is_masked(x):
        raise ValueError("The inputs have masked cells: fill them in first.")


def read_inputs(x: Any, space: Space) -> np.ndarray:
    """Finite real inputs as ``(rows, sites, channels)``, in their own dtype."""
    check_unmasked(x)
    x = to_host(x) if hasattr(x, "device") else np.asarray(x)
    if x.dtype.kind not in "biuf":
        try:
            if x.dtype.kind != "O":
                raise TypeError(f"their dtype is {x.dtype}")
            x = x.astype(float)
        except (TypeError, ValueError) as error:
            raise TypeError(f"The inputs must be real numbers: {error}.") from error
    check_shape(x, space)
    x = x.reshape(len(x), space.sites, space.dim)
    if x.dtype.kind == "f" and not np.isfinite(x).all():
        row, site, _ = np.argwhere(~np.isfinite(x))[0]
        raise ValueError(
            f"The inputs contain NaN or infinity, first in row {row} at site {site}: "
            "fill in or drop those cells."
        )
    return x


def read_labels(y: Any, rows: int, classes: int) -> np.ndarray:
    y = to_host(y) if hasattr(y, "device") else np.asarray(y)
    if y.shape != (rows,):
        raise ValueError(f"There are {rows} rows, but labels of shape {y.shape}.")
    if not rows:
        raise ValueError("There are no rows to learn from.")
    if y.dtype.kind not in "biuf" or not np.isin(y, np.arange(classes)).all():
        raise ValueError(
            f"Labels must be integers from 0 to {classes - 1}. The scikit-learn "
            "estimators, such as MPSClassifier, take labels of any kind."
        )
    return y.astype(np.int64)


def find_range(x: np.ndarray, space: Space) -> tuple[np.ndarray, np.ndarray]:
    """The ``low`` and ``span``, each ``(sites, channels)``, that map to [0, 1].

    Data in [0, 1] stay as they are, and 8-bit pixels are divided by 255.
    Otherwise each column of a table gets its own range, and each channel of an
    image or a sequence of vectors gets one for all sites.
    """
    low, high = x.min(axis=0).astype(float), x.max(axis=0).astype(float)
    if low.min() >= 0 and high.max() <= 1:
        low, high = np.zeros_like(low), np.ones_like(high)
    elif low.min() >= 0 and high.max() == _PIXEL_MAX and not (high % 1).any():
        low, high = np.zeros_like(low), np.full_like(high, _PIXEL_MAX)
    elif not space.is_table:
        low[:], high[:] = low.min(axis=0), high.max(axis=0)
    return low, np.where(high > low, high - low, np.maximum(np.abs(low), 1.0))


def rescale(x: Array, statistics: Params, dtype: np.dtype | None = None) -> Array:
    """Map inputs to [0, 1], as ``(rows, sites, channels)``.

    With a ``dtype``, NumPy inputs are rounded to it only afterwards, so that a
    small signal on a large offset survives.
    """
    low, span = statistics["low"], statistics["span"]
    x = x.reshape(x.shape[0], *low.shape)
    if dtype is None:
        return (x - low) / span
    wide = np.result_type(x.dtype, dtype)
    return ((x - low.astype(wide)) / span.astype(wide)).astype(dtype, copy=False)


def check_range(x: np.ndarray, low: np.ndarray, span: np.ndarray) -> None:
    """Catch pixels in 0-255 for a model fitted in [0, 1], and the reverse."""
    if not x.size or low.any():
        return
    top = x.max()
    if (span == 1).all() and top > _FAR_OUTSIDE:
        raise ValueError(
            f"The model was fitted on values in [0, 1], but these reach {top:g}: "
            "scale them as the training data were, such as pixels by 1 / 255."
        )
    if (
        (span == _PIXEL_MAX).all()
        and top <= 1
        and x.dtype.kind == "f"
        and np.any(x % 1)
    ):
        raise ValueError(
            "The model was fitted on pixels from 0 to 255, but these lie in [0, 1]: "
            "multiply them by 255."
        )
