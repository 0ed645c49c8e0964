"""Two neighbouring tensors and their four messages: the unit of a move."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .. import kernels
from ..tree.random import gaussian
from .solver import Solver, Surroundings, normalised

PAIRINGS = ((0, 1, 2, 3), (0, 2, 1, 3), (0, 3, 1, 2))
# Directions beyond the wanted ones that a randomised split follows.
_OVERSAMPLING = 6


class Branch(NamedTuple):
    """An edge that leaves the pair, with the message that it brings."""

    edge: int
    message: np.ndarray
    is_site: bool


class Half(NamedTuple):
    """A tensor with the shared bond first, and its other two edges."""

    tensor: np.ndarray
    a: Branch
    b: Branch

    @property
    def edges(self) -> tuple[int, int]:
        return self.a.edge, self.b.edge

    @property
    def matrix(self) -> np.ndarray:
        return self.tensor.reshape(len(self.tensor), -1)

    def holding(self, tensor: np.ndarray) -> Half:
        shape = len(tensor), len(self.a.message), len(self.b.message)
        return Half(tensor.reshape(shape), self.a, self.b)

    def message(self, rescale: bool = True) -> np.ndarray:
        return kernels.message(self.tensor, self.a.message, self.b.message, rescale)

    def projection(self, factors: np.ndarray, message: np.ndarray) -> Half:
        """The rows' sum of ``factors * message``, as a tensor on these edges."""
        total = kernels.outer(factors, message, self.a.message, self.b.message)
        return self.holding(total.conj())


class Pair(NamedTuple):
    """The centre, an isometry, and the isometry's message to the centre."""

    centre: Half
    isometry: Half
    message: np.ndarray

    @classmethod
    def of(cls, centre: Half, isometry: Half) -> Pair:
        return cls(centre, isometry, isometry.message())

    @property
    def size(self) -> int:
        return len(self.message)

    def shifted(self) -> Pair:
        """The same state with the centre on the other tensor."""
        rest, tensor = kernels.isometry(self.centre.tensor)
        centre = self.isometry.holding(rest.T @ self.isometry.matrix)
        return Pair.of(centre, self.centre.holding(tensor))

    def improved(self, solver: Solver, weights: np.ndarray, updates: int) -> Pair:
        """Update the two tensors in turn, ``updates`` times in all."""
        pair = self
        for update in range(updates):
            if update:
                pair = pair.shifted()
            tensor, a, b = pair.centre
            messages, sites = (
                (pair.message, a.message, b.message),
                (False, a.is_site, b.is_site),
            )
            tensor = solver(tensor, Surroundings(messages, sites, weights))
            pair = Pair(Half(tensor, a, b), pair.isometry, pair.message)
        return pair

    def grown(self, size: int, weights: np.ndarray, rng: np.random.Generator) -> Pair:
        """The same state on a bond of up to ``size``.

        The new directions follow the merged tensor's gradient, by one round of
        subspace iteration, so that tensor is never formed.
        """
        centre, isometry = self.centre, self.isometry
        extra = min(size, centre.matrix.shape[1], isometry.matrix.shape[1]) - self.size
        if extra <= 0:
            return self
        message = isometry.message(rescale=False)
        amplitudes = kernels.amplitude(
            centre.tensor, message, centre.a.message, centre.b.message
        )
        factors = kernels.pull(amplitudes, weights)

        def beyond(half: Half, new: np.ndarray) -> np.ndarray:
            """Orthonormal rows: those of ``half``, and then what ``new`` adds."""
            return kernels.isometry(np.concatenate([half.tensor, new]))[1]

        trial = gaussian((extra, *isometry.tensor.shape[1:]), message.dtype, rng)
        for near, far in ((isometry, centre), (centre, isometry)):
            sent = near.holding(beyond(near, trial)[self.size :]).message(rescale=False)
            trial = far.projection(factors, sent).tensor
        wider = isometry.holding(beyond(isometry, trial))
        overlaps = wider.matrix.conj() @ isometry.matrix.T
        return Pair.of(centre.holding(overlaps @ centre.matrix), wider)

    def spectrum(self) -> tuple[np.ndarray, np.ndarray]:
        """The bond's Schmidt weights, largest first, and its basis as columns."""
        rows = self.centre.matrix
        return kernels.principal(rows @ rows.conj().T)

    def keeping(self, basis: np.ndarray) -> Pair:
        """The pair with its bond cut down to these orthonormal columns."""
        if basis.shape[1] == self.size:
            return self
        centre = self.centre.holding(normalised(basis.conj().T @ self.centre.matrix))
        return Pair.of(centre, self.isometry.holding(basis.T @ self.isometry.matrix))

    def information(self, weights: np.ndarray) -> float:
        """The mutual information across the bond, on the rows."""
        rows = self.centre.matrix
        down = self.centre.message()
        return float(
            weights
            @ kernels.pointwise_information(self.message, down, rows.conj() @ rows.T)
        )


class Merged(NamedTuple):
    """The rank-4 tensor that a pair contracts to, and its four branches."""

    tensor: np.ndarray
    branches: tuple[Branch, ...]

    @classmethod
    def from_pair(cls, pair: Pair) -> Merged:
        left, right = pair.centre, pair.isometry
        shape = (*left.tensor.shape[1:], *right.tensor.shape[1:])
        return cls(
            (left.matrix.T @ right.matrix).reshape(shape), (*left[1:], *right[1:])
        )

    def improved(self, solver: Solver, weights: np.ndarray) -> Merged:
        a, b, c, d = (branch.message for branch in self.branches)
        fused = (a[:, None] * b).reshape(-1, a.shape[1])
        # The kernels run fastest with the longest axis last.
        tensor = self.tensor.reshape(len(fused), len(c), len(d)).transpose(1, 2, 0)
        around = Surroundings((c, d, fused), (False, False, False), weights)
        tensor = solver(kernels.contiguous(tensor), around)
        return self._replace(
            tensor=tensor.transpose(2, 0, 1).reshape(self.tensor.shape)
        )

    def split(
        self, order: tuple[int, ...], size: int, rng: np.random.Generator
    ) -> Pair:
        """Truncate between the first two and the last two axes of ``order``."""
        shape = [self.tensor.shape[axis] for axis in order]
        if shape[0] * shape[1] < shape[2] * shape[3]:
            order, shape = order[2:] + order[:2], shape[2:] + shape[:2]
        matrix = self.tensor.transpose(order).reshape(shape[0] * shape[1], -1)
        rows = _leading_rows(matrix, size, rng)
        a, b, c, d = (self.branches[axis] for axis in order)
        centre = normalised(rows.conj() @ matrix.T).reshape(-1, *shape[:2])
        return Pair.of(Half(centre, a, b), Half(rows.reshape(-1, *shape[2:]), c, d))


def _leading_rows(
    matrix: np.ndarray, size: int, rng: np.random.Generator
) -> np.ndarray:
    """Orthonormal rows that span the ``size`` strongest directions of ``matrix``'s."""
    span = None
    if matrix.shape[1] > 2 * (size + _OVERSAMPLING):
        # Subspace iteration: the full problem costs the sixth power of the bond.
        span = gaussian((size + _OVERSAMPLING, matrix.shape[1]), matrix.dtype, rng)
        bra = matrix.conj().T
        for _ in range(3):
            span = kernels.isometry(span @ bra @ matrix)[1]
        matrix = matrix @ span.conj().T
    rows = kernels.principal(matrix.conj().T @ matrix)[1][:, :size].T.conj()
    return kernels.contiguous(rows) if span is None else rows @ span
