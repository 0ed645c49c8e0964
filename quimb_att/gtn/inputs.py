"""Check inputs and labels, and find the scale of the data."""

import numbers
import reprlib
from collections.abc import Hashable, Iterable

import autoray as ar
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..backends import to_host
from ..data.frames import Frame
from .backends import Array, Params
from .layers import Space

Columns = tuple[int | str, ...]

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


def as_columns(names: Iterable[Hashable]) -> Columns:
    """Names in a form that a file can hold: integers, and all else as text."""
    return tuple(int(n) if isinstance(n, numbers.Integral) else str(n) for n in names)


def column_names(x: object) -> Columns | None:
    """Those of a frame of any library. Arrow's ``columns`` are not its names."""
    attribute = "column_names" if hasattr(type(x), "column_names") else "columns"
    if hasattr(x, attribute):
        return as_columns(getattr(x, attribute))
    if getattr(x, "ndim", 2) == 2:
        # This refuses other tables with names, such as a list of pandas rows.
        Frame.accepts(x)
    return None


def in_order(
    x: np.ndarray, names: Columns | None, wanted: Columns | None
) -> np.ndarray:
    """``x``, whose columns have these ``names``, with them in the ``wanted`` order."""
    if names is None or wanted is None or names == wanted:
        return x
    position = {name: i for i, name in enumerate(names)}
    if not len(names) == len(position) == len(wanted) or position.keys() != set(wanted):
        raise ValueError(
            f"The columns {reprlib.repr(names)} are not the model's, which are "
            f"{reprlib.repr(wanted)}. To go by position, pass an array."
        )
    return x[:, [position[name] for name in wanted]]


def check_unmasked(x: object) -> None:
    if isinstance(x, np.ma.MaskedArray) and np.ma.is_masked(x):
        raise ValueError("The inputs have masked cells: fill them in first.")


def _on_host(x: ArrayLike) -> np.ndarray:
    return to_host(x) if hasattr(type(x), "device") else np.asarray(x)


def read_inputs(x: ArrayLike, space: Space, columns: Columns | None) -> np.ndarray:
    """Finite real inputs as ``(rows, sites, channels)``, in their own dtype."""
    check_unmasked(x)
    x = in_order(_on_host(x), column_names(x), columns)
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


def read_labels(y: ArrayLike, rows: int, classes: int) -> np.ndarray:
    y = _on_host(y)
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


def rescale(x: np.ndarray, statistics: Params, dtype: DTypeLike = float) -> np.ndarray:
    """``(x - low) / span`` as ``(rows, sites, channels)``, rounded only afterwards.

    A small signal on a large offset would not survive rounding first.
    """
    low, span = statistics["low"], statistics["span"]
    wide = np.result_type(x.dtype, dtype)
    x = x.reshape(len(x), *low.shape)
    return ((x - low.astype(wide)) / span.astype(wide)).astype(dtype, copy=False)


def split_low(statistics: Params, dtype: DTypeLike) -> Params:
    """Statistics with ``low`` rounded to ``dtype``, and ``low_rest`` what that lost."""
    low = statistics["low"].astype(dtype)
    return statistics | {"low": low, "low_rest": statistics["low"] - low}


def rescale_on_device(x: Array, arrays: Params) -> Array:
    """`rescale` by the arrays of `split_low`, with no float64 unless they are.

    A wider ``x`` is split likewise, so float32 pairs carry 48 bits of each value.
    """
    low, own = arrays["low"], ar.get_dtype_name(x)
    x, dtype = x.reshape(x.shape[0], *low.shape), ar.get_dtype_name(low)
    rounded, rest = ar.astype(x, dtype), -arrays["low_rest"]
    if own != dtype and own in ("int32", "int64", "float64"):
        rest = rest + ar.astype(x - ar.astype(rounded, own), dtype)
    unit = rounded - low
    unit += rest
    unit /= arrays["span"]
    return unit


def check_jax_width(x: Array, low: np.ndarray, span: np.ndarray) -> None:
    """Refuse inputs that jax has cut to 32 bits, if the fitted range needs more."""
    if x.dtype == np.int32:
        lost = np.abs(low) > np.iinfo(np.int32).max
    else:
        ends = np.stack([low, low + span])
        lost = (np.abs(ends.astype(np.float32) - ends) > 1e-3 * span).any(axis=0)
    if x.dtype in (np.int32, np.float32) and lost.any():
        raise ValueError(
            f"jax holds these inputs as {x.dtype}, which changes values near "
            f"{low[lost][0]:.17g}. Give apply a NumPy array that is not traced, or "
            "first call jax.config.update('jax_enable_x64', True)."
        )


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
