"""Improve the centre tensor while its three messages stay fixed.

In canonical form the norm is the centre's own, and a row's amplitude is linear in it:
``psi = sum(T[k, i, j] * c[k] * a[i] * b[j])``. With weights that sum to one,

    NLL = log(|T|**2) - sum(weights * log(|psi|**2)).

At ``|T| = 1`` its gradient is ``2 * (T - S)``, where the slope ``S`` is the conjugate
of the rows' sum of ``weights / psi * c[k] * a[i] * b[j]``.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from .. import kernels
from ..backends import Array, dtype_of
from ..search.likelihood import Vectors
from ..search.pair import normalised
from ..tree.state import apply_on_axis
from . import constants
from .history import OnWork
from .ridge import Ridge

# Eigenvectors of size n take as long as this many times n**3 multiply-adds.
_EIGENVECTOR_COST = 10


def _inner(x: Array, y: Array) -> float:
    return float(kernels.inner(x, y))


def _line_search(
    amplitudes: Array,
    changes: Array,
    weights: Array,
    overlap: float,
    length: float,
) -> tuple[float, float]:
    """A step along a direction, and how much it lowers the NLL.

    The squared norm there is ``1 + 2 * step * overlap + step**2 * length``.
    """

    def at(step: float) -> tuple[float, float]:
        value, slope, curvature = kernels.along_line(amplitudes, changes, weights, step)
        norm = max(1 + step * (2 * overlap + step * length), 1e-12)
        slope -= 2 * (overlap + step * length) / norm
        return value - math.log(norm), slope / (curvature + 2 * length / norm)

    start, move = at(0.0)
    step, best, limit = 0.0, start, math.inf
    if dtype_of(amplitudes).kind == "f":
        # A real amplitude that jumps across zero is stuck with the wrong sign.
        limit = 0.7 / max(
            -float(kernels.over_amplitudes(amplitudes, changes).min()), 1e-12
        )
    for _ in range(8):
        move = min(move, limit - step)
        value, next_move = at(step + move)
        if not value > best:
            move /= 3
            continue
        step, best = step + move, value
        if abs(next_move) < 0.15 * abs(step) or step >= limit:
            break
        move = 1.3 * next_move
    return step, best - start


class Linear(Protocol):
    """The rows' amplitudes, as a linear function of the entries that are fitted."""

    def amplitudes(self, entries: Array) -> Array: ...

    def outer(self, factors: Array) -> Array:
        """The derivative of ``sum(factors * amplitudes)`` by the entries."""


def _turned(tensor: Array, u: Array, v: Array, w: Array) -> Array:
    """The tensor with a matrix applied to each axis."""
    return apply_on_axis(u, v @ apply_on_axis(w, tensor, 2), 0)


@dataclass(frozen=True)
class _Contraction:
    """The entries are in other ``bases`` than the messages, which stay as they are."""

    messages: Sequence[Array]
    bases: Sequence[Array]

    def amplitudes(self, entries: Array) -> Array:
        return kernels.amplitude(_turned(entries, *self.bases), *self.messages)

    def outer(self, factors: Array) -> Array:
        u, v, w = self.bases
        return _turned(kernels.outer(factors, *self.messages), u.T, v.T, w.T)


@dataclass(frozen=True)
class ConjugateGradients:
    """Conjugate gradients with a line search, which needs no learning rate.

    It calls ``on_work`` before each pass over the rows.
    """

    ridge: Ridge
    max_passes: int
    on_work: OnWork = lambda cost: None
    least_gain: float = constants.LEAST_PASS_GAIN

    def __call__(
        self, tensor: Array, c: Vectors, a: Vectors, b: Vectors, weights: Array
    ) -> Array:
        spectra, bases = [], []
        for axis, message in enumerate((c, a, b)):
            self.on_work(_EIGENVECTOR_COST * len(message.array) ** 3)
            spectrum, basis = self.ridge.schmidt(tensor, axis, message.is_site)
            tensor = apply_on_axis(basis.conj().T, tensor, axis)
            spectra.append(spectrum)
            bases.append(basis)
        scales = (1 + self.ridge.penalties(spectra)) ** -0.5
        rows = _Contraction((c.array, a.array, b.array), bases)
        return _turned(self.solve(tensor, scales, rows, weights), *bases)

    def solve(
        self, tensor: Array, scales: Array, rows: Linear, weights: Array
    ) -> Array:
        """Better entries of norm one, where the penalised norm is ``|T / scales|``."""
        tensor = normalised(tensor / scales)
        cost = math.prod(tensor.shape) * len(weights)
        self.on_work(cost)
        amplitudes = rows.amplitudes(scales * tensor)
        direction = previous = None
        # The limit on their steps makes real tensors take more of them.
        for _ in range(self.max_passes * (2 if dtype_of(tensor).kind == "f" else 1)):
            self.on_work(cost)
            factors = kernels.over_amplitudes(amplitudes, weights)
            steepest = scales * rows.outer(factors).conj() - tensor
            size = _inner(steepest, steepest)
            if not 1e-12 < size < math.inf:
                break
            if direction is None or previous is None:
                direction = steepest
            else:
                memory = (size - _inner(steepest, previous)) / _inner(
                    previous, previous
                )
                direction = steepest + max(memory, 0.0) * direction
            previous = steepest
            self.on_work(cost)
            changes = rows.amplitudes(scales * direction)
            overlap, length = _inner(tensor, direction), _inner(direction, direction)
            step, gain = _line_search(amplitudes, changes, weights, overlap, length)
            tensor = tensor + step * direction
            shrink = 1 / math.sqrt(_inner(tensor, tensor))
            tensor *= shrink
            changes *= step
            amplitudes += changes
            amplitudes *= shrink
            if gain < self.least_gain:
                break
        return normalised(scales * tensor)
