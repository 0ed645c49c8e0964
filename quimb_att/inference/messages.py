"""What an edge sends for rows that have different holes.

A row that observes a whole branch sends a vector. One that observes none of it sends
the identity, because the tensors are isometries. Only the others need a density, which
costs a power of the bond more. So each tensor takes its rows in groups of one kind.
"""

from typing import Any, NamedTuple

import autoray as ar
import numpy as np

from .. import kernels
from ..backends import Array, picked
from ..tree.rooted import Rooted

VECTOR, DENSITY, IDENTITY = range(3)
_KINDS = 3
# Up to this size, all the products of a table's columns are formed at once.
_PAIRED_SIZE = 64


class Part(NamedTuple):
    """One group's densities (see ``kernels.density``), or its vectors if ``pure``."""

    array: Array
    pure: bool = False

    def diagonal(self) -> Array:
        """The real ``(size, rows)`` weights of the edge's states."""
        if self.pure:
            return (self.array * self.array.conj()).real
        array = self.array.real
        return array if array.ndim == 2 else array.diagonal(0, 0, 1).T


class Message(NamedTuple):
    """Every row's message on one edge, at trace one unless it is the identity.

    Attributes
    ----------
    parts : dict
        By kind, the rows that are not the identity.
    kinds : int or ndarray
        Of all rows, or of each.
    places : ndarray, optional
        Where each row is in its part, if not at its own number.
    logs : array or float
        The logarithm of the scale that has been taken out of each row.
    """

    parts: dict[int, Part]
    kinds: Any
    places: np.ndarray | None = None
    logs: Array | float = 0.0

    @classmethod
    def of(cls, part: Part, logs: Array | float = 0.0) -> Message:
        """The message in which all rows are of one kind."""
        kind = VECTOR if part.pure else DENSITY
        return cls({kind: part}, kind, None, logs)

    def part(self, rows: np.ndarray, size: int, like: Array) -> Part:
        """The message of some rows, which are in order and of one kind."""
        kind = self.kinds if isinstance(self.kinds, int) else self.kinds[rows[0]]
        if kind == IDENTITY:
            return Part(ar.do("ones", (size, len(rows)), like=like))
        array, pure = whole = self.parts[kind]
        if self.places is not None:
            return Part(picked(array, self.places[rows]), pure)
        return (
            whole if len(rows) == array.shape[-1] else Part(picked(array, rows), pure)
        )


BLANK = Message({}, IDENTITY)


def groups(keys: Any, rows: np.ndarray) -> list[np.ndarray]:
    """Those of the ``rows`` that have each key. One key may stand for all rows."""
    if isinstance(keys, int):
        return [rows]
    keys = keys[rows]
    return [rows[keys == key] for key in np.flatnonzero(np.bincount(keys)).tolist()]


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


def _joined(
    outs: list[tuple[np.ndarray, Sent]], count: int, below: Array | float
) -> tuple[Message, Array]:
    """The message and traces of ``count`` rows, from those of some groups of them."""
    xp = ar.get_namespace(outs[0][1].traces)
    kinds, places = np.full(count, IDENTITY), np.zeros(count, int)
    parts, traces, logs = {}, xp.ones((count,)), xp.zeros((count,))
    for kind, pure in (VECTOR, True), (DENSITY, False):
        if own := [out for out in outs if out[1].part.pure == pure]:
            rows, sent = np.concatenate([out[0] for out in own]), [o[1] for o in own]
            kinds[rows], places[rows] = kind, np.arange(len(rows))
            traces[rows] = xp.concatenate([one.traces for one in sent])
            logs[rows] = xp.concatenate([one.logs for one in sent])
            arrays = [one.part.array for one in sent]
            parts[kind] = Part(xp.concatenate(arrays, axis=-1), pure)
    return Message(parts, kinds, places, below + logs), traces


def combine(
    tensor: Array,
    a: Message,
    b: Message,
    rows: np.ndarray,
    count: int,
    diagonal: bool = False,
) -> tuple[Message, Array]:
    """The message out of the first axis, and the trace that this tensor gave it.

    Only these ``rows`` of the ``count`` are worked out. The others get the identity
    and a trace of one. With ``diagonal``, densities keep only their diagonals.
    """
    _, i, j = tensor.shape
    outs, below = [], a.logs + b.logs
    for own in groups(_KINDS * a.kinds + b.kinds, rows):
        sides = a.part(own, i, tensor), b.part(own, j, tensor)
        outs.append((own, contract(tensor, *sides, diagonal)))
    if len(outs[0][0]) < count:
        return _joined(outs, count, below)
    part, traces, logs = outs[0][1]
    return Message.of(part, below + logs), traces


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
