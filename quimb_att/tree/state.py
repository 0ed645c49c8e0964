"""A tree's arrays in canonical form, apart from quimb's bookkeeping."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from ..kernels import beside, isometry, on_device, to_host
from .topology import Topology

# Axis orders that bring one axis to the front and keep the others in order.
_TO_FRONT = ((0, 1, 2), (1, 0, 2), (2, 0, 1))


def apply_on_axis(matrix: np.ndarray, tensor: np.ndarray, axis: int) -> np.ndarray:
    """Contract the columns of ``matrix`` with one axis of a rank-3 tensor."""
    a, b, c = tensor.shape
    if axis == 0:
        return (matrix @ tensor.reshape(a, b * c)).reshape(-1, b, c)
    if axis == 1:
        return matrix @ tensor
    return (tensor.reshape(a * b, c) @ matrix.T).reshape(a, b, -1)


def unit(tensor: np.ndarray) -> np.ndarray:
    """``tensor`` at norm one, whatever its scale."""
    largest = np.abs(tensor).max()
    # Asking a GPU would wait for it. A fault spreads to the centre, which is checked.
    if not on_device(tensor):
        _check_scale(largest)
    tensor = tensor / largest
    return tensor / np.linalg.norm(tensor)


def _check_scale(largest: float) -> None:
    if not np.isfinite(largest):
        raise ValueError("The tree holds a NaN or an infinite entry.")
    if largest == 0:
        raise ValueError("The tree's state is zero, so it has no probabilities.")


@dataclass
class TreeState:
    """Rank-3 tensors on a topology: NumPy's, or a GPU's ``DeviceArray``.

    Arrays are shared between copies: they are replaced, never written to.
    Once ``centre`` is set, that tensor has norm one, and every other is an
    isometry from its edge to the centre onto its other two.
    """

    topology: Topology
    tensors: list[np.ndarray]
    centre: int | None = None

    def copy(self) -> TreeState:
        return TreeState(self.topology.copy(), list(self.tensors), self.centre)

    def astype(self, dtype: DTypeLike) -> TreeState:
        """A copy in another precision. It needs to be made canonical again."""
        if dtype == self.dtype:
            return self.copy()
        tensors = [unit(tensor).astype(dtype) for tensor in self.tensors]
        return TreeState(self.topology.copy(), tensors)

    def to_host(self) -> TreeState:
        return TreeState(self.topology, list(map(to_host, self.tensors)), self.centre)

    def beside(self, other: TreeState) -> TreeState:
        """The same state, on the device of ``other``."""
        tensors = [beside(tensor, other.tensors[0]) for tensor in self.tensors]
        return TreeState(self.topology, tensors, self.centre)

    def finished(self, dtype: DTypeLike) -> TreeState:
        """A copy that is canonical to the precision of ``dtype``."""
        state = self.astype(dtype)
        state.canonize(state.centre)
        return state

    @property
    def dtype(self) -> np.dtype:
        return self.tensors[0].dtype

    def size(self, edge: int) -> int:
        node = self.topology.ends[edge][0]
        return self.tensors[node].shape[self.topology.legs[node].index(edge)]

    def facing(self, node: int, edge: int) -> np.ndarray:
        """A view of the tensor at ``node`` with ``edge`` as its first axis."""
        axis = self.topology.legs[node].index(edge)
        return self.tensors[node].transpose(_TO_FRONT[axis])

    def set_facing(self, node: int, edge: int, tensor: np.ndarray) -> None:
        """Replace the tensor at ``node`` by one laid out as ``facing`` is."""
        self.topology.legs[node] = [edge, *self.topology.others(node, edge)]
        self.tensors[node] = tensor

    def absorb(self, node: int, edge: int, matrix: np.ndarray) -> None:
        """Contract the columns of ``matrix`` with ``edge`` at ``node``."""
        axis = self.topology.legs[node].index(edge)
        self.tensors[node] = apply_on_axis(matrix, self.tensors[node], axis)

    def isometrize(self, node: int, edge: int) -> int:
        """Make ``node`` an isometry and return the neighbour that took the rest."""
        rest, tensor = isometry(self.facing(node, edge))
        self.set_facing(node, edge, tensor)
        neighbour = self.topology.across(node, edge)
        self.absorb(neighbour, edge, unit(rest.T))
        return neighbour

    def canonize(self, centre: int | None = None) -> int:
        """Normalise, and move the centre to a node (by default the middle)."""
        if centre is None:
            centre = self.topology.middle()
        if self.centre is None:
            self.tensors = [unit(tensor) for tensor in self.tensors]
            for node, edge in reversed(self.topology.descent(centre)):
                self.isometrize(node, edge)
        else:
            for edge in self.topology.path(self.centre, centre):
                self.centre = self.isometrize(self.centre, edge)
        tensor = self.tensors[centre] = unit(self.tensors[centre])
        if on_device(tensor) and not np.isfinite(tensor).all():
            raise ValueError("The tree is zero, or holds a NaN or an infinite entry.")
        self.centre = centre
        return centre
