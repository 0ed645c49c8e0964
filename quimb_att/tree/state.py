"""A tree's arrays and their canonical form, apart from quimb's bookkeeping."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

import autoray as ar
import numpy as np
from numpy.typing import DTypeLike

from .. import kernels
from ..backends import Array, astype, dtype_of, is_tracked, on_host, to_backend
from .topology import Topology


class ZeroStateError(ValueError):
    """A state is zero, so it cannot be normalised."""


def apply_on_axis(matrix: Array, tensor: Array, axis: int) -> Array:
    """Contract the columns of ``matrix`` with one axis of a rank-3 tensor."""
    a, b, c = tensor.shape
    if axis == 0:
        return (matrix @ tensor.reshape(a, b * c)).reshape(-1, b, c)
    if axis == 1:
        return matrix @ tensor
    return (tensor.reshape(a * b, c) @ matrix.T).reshape(a, b, -1)


def to_front(tensor: Array, axis: int) -> Array:
    """A view of a rank-3 tensor with ``axis`` first, and the other two in order."""
    if axis == 2:
        tensor = tensor.swapaxes(1, 2)
    return tensor.swapaxes(0, 1) if axis else tensor


def unit(tensor: Array, zero: float = 0.0) -> tuple[Array, float]:
    """``tensor`` at norm one, whatever its scale, and log10 of the norm that it had.

    It counts as zero if no entry is above ``zero``.
    """
    largest = abs(tensor).max()
    if not on_host(tensor):
        # Asking a GPU would wait for it. A fault spreads to the centre, to be checked.
        xp, tensor = ar.get_namespace(tensor), tensor / largest
        norm = xp.linalg.norm(tensor)
        return tensor / norm, xp.log10(largest) + xp.log10(norm)
    if not math.isfinite(largest):
        raise ValueError("The tree holds a NaN or an infinite entry.")
    if largest <= zero:
        raise ZeroStateError("The tree's state is zero, so it has no probabilities.")
    tensor = tensor / largest
    norm = float(np.linalg.norm(tensor))
    return tensor / norm, math.log10(largest) + math.log10(norm)


@dataclass
class TreeState:
    """Rank-3 tensors on a topology, times ``10 ** exponent``.

    ``tables`` has the ``(codes, size)`` isometry of each site that is not one-hot.
    Copies share that dictionary and all arrays: they are replaced, never written to.
    Once ``centre`` is set, that tensor has norm one, and every other is an
    isometry from its edge to the centre onto its other two.

    A change assigns all its legs and tensors in one statement. Python takes Ctrl-C
    only at calls and loops, so `salvaged` always finds them whole.
    """

    topology: Topology
    tensors: list[Array]
    centre: int | None = None
    exponent: float = 0.0
    tables: dict[int, Array] = field(default_factory=dict)

    def copy(self) -> TreeState:
        return replace(self, topology=self.topology.copy(), tensors=list(self.tensors))

    def salvaged(self) -> TreeState:
        """A copy that trusts only the legs and the tensors, as after an interrupt."""
        return TreeState(
            Topology(self.topology.legs), list(self.tensors), tables=self.tables
        )

    def astype(self, dtype: DTypeLike) -> TreeState:
        """A copy in another precision. It needs to be made canonical again."""
        state = self.copy()
        if dtype != self.dtype:
            if np.finfo(dtype).bits < np.finfo(self.dtype).bits:
                state._scale_each()
            state.tensors, state.centre = (
                [astype(t, dtype) for t in state.tensors],
                None,
            )
            state.tables = {s: astype(t, dtype) for s, t in state.tables.items()}
        return state

    def to_backend(self, like: Array) -> TreeState:
        return self.mapped(lambda array: to_backend(array, like))

    def mapped(self, function: Callable[[Array], Array]) -> TreeState:
        """The state with ``function`` applied to each tensor and table."""
        tables = {site: function(table) for site, table in self.tables.items()}
        return replace(self, tensors=[*map(function, self.tensors)], tables=tables)

    @property
    def dtype(self) -> np.dtype:
        return dtype_of(self.tensors[0])

    @property
    def max_bond(self) -> int:
        return max(map(self.size, self.topology.bonds), default=1)

    def size(self, edge: int) -> int:
        node = self.topology.ends[edge][0]
        return self.tensors[node].shape[self.topology.legs[node].index(edge)]

    def facing(self, node: int, edge: int) -> Array:
        """A view of the tensor at ``node`` with ``edge`` as its first axis."""
        return to_front(self.tensors[node], self.topology.legs[node].index(edge))

    def set_facing(self, node: int, edge: int, tensor: Array) -> None:
        """Replace the tensor at ``node`` by one laid out as ``facing`` is."""
        legs = [edge, *self.topology.others(node, edge)]
        self.topology.legs[node], self.tensors[node] = legs, tensor

    def set_leaf(self, site: int, table: Array, tensor: Array) -> None:
        """Replace a site's table, and its tensor by one that is ``facing`` it."""
        (node,) = self.topology.ends[site]
        new = (
            [site, *self.topology.others(node, site)],
            tensor,
            self.tables | {site: table},
        )
        self.topology.legs[node], self.tensors[node], self.tables = new

    def absorb(self, node: int, edge: int, matrix: Array) -> None:
        """Contract the columns of ``matrix`` with ``edge`` at ``node``."""
        axis = self.topology.legs[node].index(edge)
        self.tensors[node] = apply_on_axis(matrix, self.tensors[node], axis)

    def hand_over(self, node: int, edge: int, kept: Array, rest: Array) -> int:
        """Leave ``kept`` at ``node``, and return the neighbour that took ``rest``.

        ``facing(node, edge)[k]`` is to be ``sum(rest[m, k] * kept[m])``.
        """
        legs, tensors = self.topology.legs, self.tensors
        other = self.topology.across(node, edge)
        own = [edge, *self.topology.others(node, edge)]
        taken = apply_on_axis(rest, tensors[other], legs[other].index(edge))
        legs[node], tensors[node], tensors[other] = own, kept, taken
        return other

    def _unit(self, tensor: Array, zero: float = 0.0) -> Array:
        tensor, exponent = unit(tensor, zero)
        self.exponent = self.exponent + exponent
        return tensor

    def _scale_each(self) -> None:
        self.tensors = [self._unit(tensor) for tensor in self.tensors]

    def _isometrize(self, node: int, edge: int, zero: float = 0.0) -> int:
        rest, tensor = kernels.isometry(self.facing(node, edge))
        return self.hand_over(node, edge, tensor, self._unit(rest.T, zero))

    def move_centre(self, goals: Collection[int]) -> int:
        """Move the centre to the nearest of these nodes, and return that one."""
        if self.centre is None:
            return self.canonize(min(goals))
        for edge in self.topology.path(self.centre, goals):
            self.centre = self._isometrize(self.centre, edge)
        return self.centre

    def canonize(self, centre: int | None = None, zero: float = 0.0) -> int:
        """Bring the norm into ``exponent``, and the centre to a node.

        By default the centre stays where it is, or else goes to the middle. The state
        counts as zero if a contraction of unit tensors leaves no entry above ``zero``.
        """
        if centre is None:
            centre = self.topology.middle() if self.centre is None else self.centre
        if self.centre is None:
            self._scale_each()
            for node, edge in reversed(self.topology.descent(centre)):
                self._isometrize(node, edge, zero)
        else:
            self.move_centre([centre])
        tensor = self.tensors[centre] = self._unit(self.tensors[centre], zero)
        unchecked = not (on_host(tensor) or is_tracked(tensor))
        if unchecked and not ar.do("isfinite", tensor).all():
            raise ValueError("The tree is zero, or holds a NaN or an infinite entry.")
        self.centre = centre
        return centre

    def normalised(self, centre: int | None = None) -> TreeState:
        """A canonical copy of norm one."""
        state = self.copy()
        state.canonize(centre)
        state.exponent = 0.0
        return state
