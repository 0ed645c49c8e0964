"""Compiled loops that do a little arithmetic on each row."""

import numpy as np

from ..compiling import inlined, vectorised
from ..program import TINY
from .simd import as_reals, pointer, width


@inlined
def _parts(array: np.ndarray, row: int) -> tuple[np.floating, np.floating]:
    """An entry's real and imaginary parts. LLVM vectorises no load of a complex one."""
    reals = as_reals(pointer(array))
    if width(reals) == width(pointer(array)):
        return reals[row], np.float32(0)
    return reals[2 * row], reals[2 * row + 1]


@vectorised
def over_amplitudes(amplitudes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """``weights / amplitudes``, or zero where an amplitude is."""
    out = np.empty_like(amplitudes)
    reals = as_reals(pointer(out))
    for row in range(len(out)):
        x, y = _parts(amplitudes, row)
        factor = weights[row] / (x * x + y * y + np.float32(TINY))
        if width(reals) == width(pointer(out)):
            reals[row] = x * factor
        else:
            reals[2 * row], reals[2 * row + 1] = x * factor, -y * factor
    return out


@inlined
def _log(x: np.float32) -> np.float32:
    """A logarithm that vectorises, which the C library's does not."""
    single, bits = np.float32, np.float32(x).view(np.int32)
    # Split x into 2**exponent times a number between sqrt(1/2) and sqrt(2).
    exponent = np.int32(np.int32(bits - 0x3F3504F3) >> 23)
    mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
    s = (mantissa - single(1)) / (mantissa + single(1))
    z = s * s
    series = single(2) + z * (single(2 / 3) + z * (single(2 / 5) + z * single(2 / 7)))
    return s * series + single(0.6931471805599453) * single(exponent)


@vectorised
def along_line(
    amplitudes: np.ndarray, changes: np.ndarray, weights: np.ndarray, step: float
) -> tuple[float, float, float]:
    """``sum(weights * log(abs(amplitudes + step * changes) ** 2))``.

    Also returns its derivative by ``step``, and minus the second derivative
    of a curve that touches it there. It is for single precision alone.
    """
    value = slope = curvature = 0.0
    length = np.float32(step)
    for row in range(len(weights)):
        (x0, y0), (dx, dy) = _parts(amplitudes, row), _parts(changes, row)
        x, y = x0 + length * dx, y0 + length * dy
        size = x * x + y * y + np.float32(TINY)
        rise = (x * dx + y * dy) / size
        value += weights[row] * _log(size)
        slope += weights[row] * rise
        curvature += weights[row] * rise * rise
    return value, 2 * slope, 2 * curvature


@vectorised
def choose(weights: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
    """For each row, an index drawn in proportion to its ``(size, rows)`` weights."""
    size, rows = weights.shape
    remaining = np.zeros(rows)
    for index in range(size):
        for row in range(rows):
            remaining[row] += weights[index, row]
    choices = np.zeros(rows, np.int16)
    for row in range(rows):
        remaining[row] *= uniforms[row]
    for index in range(size):
        for row in range(rows):
            # Rounding may leave a remainder, but never picks a weight of zero.
            if remaining[row] >= 0 and weights[index, row] > 0:
                choices[row] = index
            remaining[row] -= weights[index, row]
    return choices


@vectorised
def tally(codes: np.ndarray, weights: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The weight on each state of each site, whose counts begin at ``starts``."""
    counts = np.zeros(starts[-1])
    for row in range(len(codes)):
        for site in range(codes.shape[1]):
            if codes[row, site] >= 0:
                counts[starts[site] + codes[row, site]] += weights[row]
    return counts
