"""What an edge sends for many rows at once, where some of its sites are summed out."""

from typing import NamedTuple

from .. import kernels
from ..backends import Array
from ..tree.rooted import Rooted

# Up to this size, all the products of a table's columns are formed at once.
_PAIRED_SIZE = 64


class Part(NamedTuple):
    """The rows' densities (see ``kernels.density``), or their vectors if ``pure``."""

    array: Array
    pure: bool = False

    def diagonal(self) -> Array:
        """The real ``(size, rows)`` weights of the edge's states."""
        if self.pure:
            return (self.array * self.array.conj()).real
        array = self.array.real
        return array if array.ndim == 2 else array.diagonal(0, 0, 1).T


class Sent(NamedTuple):
    """A part at trace one, with the ``traces`` that it had before, and their logs."""

    part: Part
    traces: Array
    logs: Array


def contract(tensor: Array, a: Part, b: Part, diagonal: bool) -> Sent:
    """The part out of the first axis."""
    if a.pure and b.pure:
        out = Part(kernels.message(tensor, a.array, b.array, rescale=False), True)
    else:
        if a.pure:
            tensor, a, b = tensor.swapaxes(1, 2), b, a
        out = Part(kernels.sandwich(tensor, a.array, b.array, diagonal, b.pure))
    return Sent(out, *kernels.to_unit_trace(*out))


def code_weights(rooted: Rooted, leaf: int, above: Part) -> Array:
    """The ``(codes, rows)`` probabilities of a leaf that is sent this."""
    if leaf not in rooted.tables:
        return above.diagonal()
    table, array = rooted.tables[leaf], above.array
    if above.pure:
        return rooted.leaf_weights(leaf, array)
    if table.shape[1] > _PAIRED_SIZE:
        weights = 0 * table[:, :1].real
        for column, row in zip(table.T, array, strict=True):
            weights = weights + (column.conj()[:, None] * (table @ row)).real
        return weights
    pairs = (table.conj()[:, :, None] * table[:, None]).reshape(len(table), -1)
    return (pairs @ array.reshape(pairs.shape[1], -1)).real
