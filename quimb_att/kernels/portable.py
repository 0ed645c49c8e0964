"""The kernels on one tensor as plain array expressions, for a GPU.

Each means what the compiled kernel of its name does.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from .device import to_host

Array = Any
TINY = 1e-30
# The most entries in an intermediate array.
MOST_ENTRIES = 1 << 27


def blocks(rows: int, entries: int) -> Iterator[slice]:
    """Slices of rows, for work that needs this many ``entries`` for each."""
    size = max(1, MOST_ENTRIES // entries)
    return (slice(at, at + size) for at in range(0, rows, size))


def joined(parts: list[Array], axis: int = -1) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis)


def squares(array: Array) -> Array:
    return (array * array.conj()).real


def inverse_peak(messages: Array, axis: int) -> Array:
    """What brings each row's largest entry to one, or one if all are zero."""
    peak = abs(messages).max(axis)
    return 1 / (peak + (peak < TINY))


def _pairs(a: Array, b: Array, rows: slice) -> Array:
    return (a[:, None, rows] * b[:, rows]).reshape(len(a) * len(b), -1)


def one_hot(states: Array, size: int, dtype: np.dtype) -> Array:
    """The message from a site: all ones where its state is negative (missing)."""
    numbers = np.arange(size, dtype=np.int16)[:, None]
    return ((states == numbers) | (states < 0)).astype(dtype)


def message(tensor: Array, a: Array, b: Array, rescale: bool = True) -> Array:
    matrix = tensor.reshape(len(tensor), -1)
    out = joined(
        [matrix @ _pairs(a, b, rows) for rows in blocks(b.shape[1], matrix.shape[1])]
    )
    return out * inverse_peak(out, 0) if rescale else out


def amplitude(tensor: Array, c: Array, a: Array, b: Array) -> Array:
    return (message(tensor, a, b, rescale=False) * c).sum(0)


def squared(tensor: Array, b: Array) -> Array:
    k, i, _ = tensor.shape
    parts = (tensor @ b[:, rows] for rows in blocks(b.shape[1], k * i))
    return joined([squares(part).sum(1) for part in parts])


def outer(factors: Array, c: Array, a: Array, b: Array) -> Array:
    parts = [
        (c[:, rows] * factors[rows]) @ _pairs(a, b, rows).T
        for rows in blocks(len(factors), len(a) * len(b))
    ]
    return sum(parts[1:], parts[0]).reshape(len(c), len(a), len(b))


def sandwich(
    tensor: Array, a: Array, b: Array, diagonal: bool = False, pure: bool = False
) -> Array:
    def part(a: Array, b: Array) -> Array:
        if pure:
            ket = tensor @ b
            half = np.einsum("Iir,kir->kIr", a, ket) if a.ndim == 3 else ket * a
            return np.einsum(
                "kir,kir->kr" if diagonal else "Kir,kir->Kkr", ket.conj(), half
            )
        ket = np.einsum("kij,Jjr->kiJr" if b.ndim == 3 else "kij,jr->kijr", tensor, b)
        ket = np.einsum("kiJr,Iir->kIJr", ket, a) if a.ndim == 3 else ket * a[:, None]
        closing = "kij,kijr->kr" if diagonal else "Kij,kijr->Kkr"
        return np.einsum(closing, tensor.conj(), ket)

    rows = blocks(a.shape[-1], int(np.prod(tensor.shape)))
    return joined([part(a[..., some], b[..., some]) for some in rows])


def _double(array: Array) -> Array:
    return array.astype(np.result_type(array.dtype, float))


def pull(amplitudes: Array, weights: Array) -> Array:
    size = squares(_double(amplitudes)) + TINY
    return (amplitudes.conj() * (weights / size)).astype(amplitudes.dtype)


def slope(tensor: Array, c: Array, a: Array, b: Array, weights: Array) -> Array:
    return outer(pull(amplitude(tensor, c, a, b), weights), c, a, b)


def along_line(
    amplitudes: Array, changes: Array, weights: Array, step: float
) -> tuple[float, float, float]:
    changes = _double(changes)
    moved = amplitudes + step * changes
    size = squares(moved) + TINY
    rise = 2 * (moved * changes.conj()).real / size
    sums = np.stack([np.log(size), rise, rise * rise / 2]) @ weights
    value, slope, curvature = to_host(sums).tolist()
    return value, slope, curvature


def choose(weights: Array, uniforms: Array) -> Array:
    sums = _double(weights).cumsum(0)
    reached = (sums > sums[-1] * uniforms) & (weights > 0)
    return reached.astype(np.int16).argmax(0).astype(np.int16)


def pointwise_information(up: Array, down: Array, environment: Array) -> Array:
    together = squares(_double((up * down).sum(0)))
    below = _double((up.conj() * (environment @ up)).real.sum(0))
    return np.log((together + TINY) / (abs(below * squares(down).sum(0)) + TINY))


def isometry(tensor: Array) -> tuple[Array, Array]:
    q, r = np.linalg.qr(tensor.reshape(len(tensor), -1).T)
    return r.T, q.T.reshape(-1, *tensor.shape[1:])


def principal(gram: Array) -> tuple[Array, Array]:
    # Single precision can fail to converge on many equal eigenvalues.
    values, vectors = np.linalg.eigh(_double(gram))
    real = np.finfo(gram.dtype).dtype
    return values[::-1].astype(real), vectors.T[::-1].T.astype(gram.dtype)
