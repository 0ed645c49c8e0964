"""Improve the centre tensor while its three messages stay fixed.

In canonical form the norm is the centre's own, and a row's amplitude is linear
in it. Weights sum to one throughout.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .. import kernels
from ..tree.state import apply_on_axis
from .ridge import Ridge


class Surroundings(NamedTuple):
    """The centre's three messages, which of them are sites, and the rows' weights."""

    messages: Sequence[np.ndarray]
    sites: Sequence[bool]
    weights: np.ndarray


Solver = Callable[[np.ndarray, Surroundings], np.ndarray]


def _inner(x: np.ndarray, y: np.ndarray) -> float:
    return float(np.vdot(x, y).real)


def normalised(tensor: np.ndarray) -> np.ndarray:
    return tensor * np.vdot(tensor, tensor).real ** -0.5


def data_slope(amplitudes: np.ndarray, around: Surroundings) -> np.ndarray:
    """Less the unit centre itself, this is minus half the gradient of the NLL."""
    factors = kernels.pull(amplitudes, around.weights)
    return kernels.outer(factors, *around.messages).conj()


@dataclass(frozen=True)
class FixedRate:
    """One step of plain gradient descent, as in the paper."""

    learning_rate: float

    def __call__(self, tensor: np.ndarray, around: Surroundings) -> np.ndarray:
        slope = kernels.slope(tensor, *around.messages, around.weights).conj()
        rate = 2 * self.learning_rate
        return normalised(rate * slope + (1 - rate) * tensor)


def _line_search(
    amplitudes: np.ndarray,
    changes: np.ndarray,
    weights: np.ndarray,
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
    if amplitudes.dtype.kind == "f":
        # A real amplitude that jumps across zero is stuck with the wrong sign.
        limit = 0.7 / max(-float(kernels.pull(amplitudes, changes).min()), 1e-12)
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


@dataclass(frozen=True)
class ConjugateGradients:
    """Conjugate gradients with a line search, which needs no learning rate."""

    ridge: Ridge
    max_passes: int
    tolerance: float = 3e-4

    def __call__(self, tensor: np.ndarray, around: Surroundings) -> np.ndarray:
        spectra, bases = zip(
            *(
                self.ridge.schmidt(tensor, axis, around.sites[axis])
                for axis in range(3)
            ),
            strict=True,
        )
        for axis, basis in enumerate(bases):
            tensor = apply_on_axis(basis.conj().T, tensor, axis)
        messages = [
            kernels.transform(basis.T, m)
            for basis, m in zip(bases, around.messages, strict=True)
        ]
        # In units of these scales the penalty is part of the norm.
        scales = (1 + self.ridge.penalties(spectra)) ** -0.5
        around = around._replace(messages=messages)
        tensor = normalised(
            scales * self._solve(normalised(tensor / scales), scales, around)
        )
        for axis, basis in enumerate(bases):
            tensor = apply_on_axis(basis, tensor, axis)
        return tensor

    def _solve(
        self, tensor: np.ndarray, scales: np.ndarray, around: Surroundings
    ) -> np.ndarray:
        amplitudes = kernels.amplitude(scales * tensor, *around.messages)
        direction = previous = None
        # The limit on their steps makes real tensors take more of them.
        for _ in range(self.max_passes * (2 if tensor.dtype.kind == "f" else 1)):
            steepest = scales * data_slope(amplitudes, around) - tensor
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
            changes = kernels.amplitude(scales * direction, *around.messages)
            overlap, length = _inner(tensor, direction), _inner(direction, direction)
            step, gain = _line_search(
                amplitudes, changes, around.weights, overlap, length
            )
            tensor = tensor + step * direction
            shrink = 1 / math.sqrt(_inner(tensor, tensor))
            tensor *= shrink
            changes *= step
            amplitudes += changes
            amplitudes *= shrink
            if gain < self.tolerance:
                break
        return tensor
