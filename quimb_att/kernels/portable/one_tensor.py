"""The kernels on one tensor. Each means what the compiled one of its name does."""

import functools
from collections.abc import Iterator

import autoray as ar
import numpy as np

from ...backends import Array, astype, dtype_of, in_double, on_host, to_backend, to_host
from ..program import LEAST_TRACE, TINY

# The most entries in an intermediate array.
MOST_ENTRIES = 1 << 27


def blocks(rows: int, entries: int) -> Iterator[slice]:
    """Slices of rows, for work that needs this many ``entries`` for each."""
    size = max(1, MOST_ENTRIES // entries)
    return (slice(at, at + size) for at in range(0, rows, size))


def joined(parts: list[Array], axis: int = -1) -> Array:
    return parts[0] if len(parts) == 1 else ar.do("concatenate", parts, axis=axis)


def squares(array: Array) -> Array:
    return (array * array.conj()).real


def inverse_peak(messages: Array, axis: int) -> Array:
    """What brings each row's largest entry to one, or one if all are zero."""
    peak = ar.do("amax", abs(messages), axis)
    return 1 / (peak + (peak < TINY))


def _pairs(a: Array, b: Array, rows: slice) -> Array:
    return (a[:, None, rows] * b[:, rows]).reshape(len(a) * len(b), -1)


@functools.lru_cache(maxsize=256)
def _numbers_on(device: object, size: int) -> Array:
    numbers = np.arange(size, dtype=np.int32)[:, None]
    return ar.do("asarray", numbers, like="torch").to(device)


def one_hot(states: Array, size: int, like: Array, holes: bool = False) -> Array:
    """A site's ``(..., size, rows)`` message, from its ``(..., rows)`` states.

    It has the dtype of ``like``. With ``holes``, a state of -1 gives all ones.
    """
    states = states[..., None, :]
    if on_host(states) or ar.infer_backend(states) != "torch":
        numbers = np.arange(size, dtype=np.int16)[:, None]
    else:
        numbers = _numbers_on(states.device, size)
    shown = states == numbers
    return astype(shown | (states == -1) if holes else shown, dtype_of(like))


def look_up(table: Array, codes: Array) -> Array:
    return table[astype(codes, np.int64)].T


def leaf_amplitude(table: Array, codes: Array, c: Array) -> Array:
    return (look_up(table, codes).T * c).sum(1)


def leaf_outer(factors: Array, codes: Array, c: Array, n_codes: int) -> Array:
    parts = [
        one_hot(codes[rows], n_codes, c) @ (factors[rows, None] * c[rows])
        for rows in blocks(len(codes), n_codes)
    ]
    return sum(parts[1:], parts[0])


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
    einsum = ar.get_namespace(tensor).einsum

    def part(a: Array, b: Array) -> Array:
        if pure:
            ket = tensor @ b
            half = einsum("Iir,kir->kIr", a, ket) if a.ndim == 3 else ket * a
            closing = "kir,kir->kr" if diagonal else "Kir,kir->Kkr"
            return einsum(closing, ket.conj(), half)
        ket = einsum("kij,Jjr->kiJr" if b.ndim == 3 else "kij,jr->kijr", tensor, b)
        ket = einsum("kiJr,Iir->kIJr", ket, a) if a.ndim == 3 else ket * a[:, None]
        closing = "kij,kijr->kr" if diagonal else "Kij,kijr->Kkr"
        return einsum(closing, tensor.conj(), ket)

    rows = blocks(a.shape[-1], ar.size(tensor))
    return joined([part(a[..., some], b[..., some]) for some in rows])


def over_amplitudes(amplitudes: Array, weights: Array) -> Array:
    size = squares(in_double(amplitudes)) + TINY
    return astype(amplitudes.conj() * (weights / size), dtype_of(amplitudes))


def slope(tensor: Array, c: Array, a: Array, b: Array, weights: Array) -> Array:
    return outer(over_amplitudes(amplitude(tensor, c, a, b), weights), c, a, b)


def along_line(
    amplitudes: Array, changes: Array, weights: Array, step: float
) -> tuple[float, float, float]:
    xp, changes = ar.get_namespace(changes), in_double(changes)
    moved = amplitudes + step * changes
    size = squares(moved) + TINY
    rise = 2 * (moved * changes.conj()).real / size
    sums = xp.stack([xp.log(size), rise, rise * rise / 2]) @ in_double(weights)
    value, slope, curvature = to_host(sums).tolist()
    return value, slope, curvature


def choose(weights: Array, uniforms: Array) -> Array:
    sums = in_double(weights).cumsum(0)
    reached = (sums > sums[-1] * to_backend(uniforms, sums)) & (weights > 0)
    return astype(astype(reached, np.int16).argmax(0), np.int16)


def pointwise_information(up: Array, down: Array, environment: Array) -> Array:
    together = squares(in_double((up * down).sum(0)))
    below = in_double((up.conj() * (environment @ up)).real.sum(0))
    return ar.do("log", (together + TINY) / (abs(below * squares(down).sum(0)) + TINY))


def isometry(tensor: Array) -> tuple[Array, Array]:
    q, r = ar.do("linalg.qr", tensor.reshape(len(tensor), -1).T)
    return r.T, q.T.reshape(-1, *tensor.shape[1:])


def principal(gram: Array) -> tuple[Array, Array]:
    # Single precision can fail to converge on many equal eigenvalues.
    xp, dtype = ar.get_namespace(gram), dtype_of(gram)
    values, vectors = xp.linalg.eigh(in_double(gram))
    values, vectors = xp.flip(values, (0,)), xp.flip(vectors, (1,))
    return astype(values, np.finfo(dtype).dtype), astype(vectors, dtype)


def eigenvalues(gram: Array) -> Array:
    return principal(gram)[0]


def inner(x: Array, y: Array) -> float:
    """The real part of ``sum(conj(x) * y)``. On a device it stays there."""
    if type(x) is np.ndarray:
        return float(np.vdot(x, y).real)
    return (x.conj() * y).real.sum()


def blend(x: Array, y: Array, share: float) -> Array:
    total = (1 - share) * x + share * y.conj()
    return total * inner(total, total) ** -0.5


def to_unit_trace(array: Array, pure: bool) -> tuple[Array, Array]:
    weights = (array * array.conj() if pure else array).real
    traces = (
        (weights.diagonal(0, 0, 1).T if array.ndim == 3 else weights).sum(0).clip(0)
    )
    factors = (traces > LEAST_TRACE) / traces.clip(LEAST_TRACE)
    array *= factors**0.5 if pure else factors
    with np.errstate(divide="ignore"):
        return traces, ar.do("log", traces)
