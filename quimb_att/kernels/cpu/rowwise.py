"""Compiled loops that do a little arithmetic on each row."""

import numpy as np

from ..compiling import inlined, vectorised
from ..program import TINY
from .one_tensor import transform


@vectorised
def over_amplitudes(amplitudes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """``weights / amplitudes``, or zero where an amplitude is."""
    out = np.empty_like(amplitudes)
    for row in range(len(out)):
        value = amplitudes[row]
        size = np.float64(value.real) ** 2 + np.float64(value.imag) ** 2
        out[row] = value.conjugate() * (weights[row] / (size + TINY))
    return out


@inlined
def _log(x: float) -> float:
    """A logarithm that vectorises, which the C library's does not."""
    bits = np.float64(x).view(np.int64)
    # Split x into 2**exponent times a number between sqrt(1/2) and sqrt(2).
    exponent = (bits - 0x3FE6A09E667F3BCD) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    s = (mantissa - 1) / (mantissa + 1)
    z = s * s
    series = 1 + z * (1 / 3 + z * (1 / 5 + z * (1 / 7 + z * (1 / 9 + z / 11))))
    return 2 * s * series + 0.6931471805599453 * exponent


@vectorised
def along_line(
    amplitudes: np.ndarray, changes: np.ndarray, weights: np.ndarray, step: float
) -> tuple[float, float, float]:
    """``sum(weights * log(abs(amplitudes + step * changes) ** 2))``.

    Also returns its derivative by ``step``, and minus the second derivative
    of a curve that touches it there.
    """
    value = slope = curvature = 0.0
    for row in range(len(weights)):
        dx, dy = np.float64(changes[row].real), np.float64(changes[row].imag)
        x, y = amplitudes[row].real + step * dx, amplitudes[row].imag + step * dy
        size = x * x + y * y + TINY
        rise = 2 * (x * dx + y * dy) / size
        value += weights[row] * _log(size)
        slope += weights[row] * rise
        curvature += weights[row] * rise * rise / 2
    return value, slope, curvature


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


@vectorised
def _information(up: np.ndarray, down: np.ndarray, weighted: np.ndarray) -> np.ndarray:
    size, rows = up.shape
    joint = np.zeros(rows, up.dtype)
    below, above = np.zeros(rows, joint.real.dtype), np.zeros(rows, joint.real.dtype)
    for index in range(size):
        u, d, w = up[index], down[index], weighted[index]
        for row in range(rows):
            joint[row] += u[row] * d[row]
        for row in range(rows):
            below[row] += u[row].real * w[row].real + u[row].imag * w[row].imag
        for row in range(rows):
            above[row] += d[row].real * d[row].real + d[row].imag * d[row].imag
    out = np.empty(rows)
    for row in range(rows):
        together = np.float64(joint[row].real) ** 2 + np.float64(joint[row].imag) ** 2
        apart = abs(np.float64(below[row]) * above[row])
        out[row] = _log((together + TINY) / (apart + TINY))
    return out


def pointwise_information(
    up: np.ndarray, down: np.ndarray, environment: np.ndarray
) -> np.ndarray:
    """``log(p(a, b) / (p(a) * p(b)))`` for each row, from a bond's two messages.

    ``up`` comes from the isometric side, ``down`` from the side with the centre,
    and ``environment`` is that side's ``[bra, ket]`` density. The messages'
    scales cancel.
    """
    return _information(up, down, transform(environment, up))
