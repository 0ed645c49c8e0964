"""A tree laid out for ``cpu/factored.py``, which sends messages along it both ways."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .compiling import kernel
from .cpu.short_vectors import CHUNK_BYTES
from .program import Step

# A route makes one message from the messages FIRST and SECOND. The message has vectors
# of SIZE entries, padded to LENGTH, from SLOT on. Its tensor is at START, in the shape
# (size of FIRST, size of SECOND, LENGTH). A leaf has no such route, but may have a
# table at START, in the shape (SIZE, CODES padded to SPAN).
FIRST, SECOND, SIZE, LENGTH, SLOT, START, CODES, SPAN = range(8)
COLUMNS = 8


@kernel
def _lay_out(copies: np.ndarray, source: np.ndarray, target: np.ndarray) -> None:
    for copy in range(len(copies)):
        start, length, origin, p, q, n, p_step, q_step, n_step = copies[copy]
        for first in range(p):
            for second in range(q):
                to = start + (first * q + second) * length
                place = origin + first * p_step + second * q_step
                for at in range(n):
                    target[to + at] = source[place + at * n_step]


def _starts(sizes: np.ndarray) -> np.ndarray:
    return np.cumsum(sizes) - sizes


class Routes(NamedTuple):
    """How each message is made. Edge ``e`` sends ``e`` up, and ``n_edges + e`` down.

    Attributes
    ----------
    table : ndarray, shape (messages, COLUMNS)
    order : ndarray
        The inner edges, from the leaves to the top.
    tensors : ndarray
        In double precision, since densities square rounding errors.
    n_slots, n_work : int
        The entries of all messages, and those of each of three scratch matrices.
    """

    table: np.ndarray
    order: np.ndarray
    tensors: np.ndarray
    n_slots: int
    n_work: int

    @property
    def n_codes(self) -> np.ndarray:
        """Of each leaf."""
        leaves = self.table[: len(self.order) + 1]
        return np.where(leaves[:, CODES], leaves[:, CODES], leaves[:, SIZE])

    @classmethod
    def of(
        cls,
        steps: Sequence[Step],
        flat: np.ndarray,
        leaves: Mapping[int, np.ndarray],
        both_ways: bool,
    ) -> Routes:
        """For the tensors in ``flat``, and the ``(codes, size)`` tables of leaves."""
        dtype = np.result_type(flat.dtype, float)
        chunk = CHUNK_BYTES // dtype.itemsize
        rows = np.array([(*step[:3], *step.shape) for step in steps])
        edges, shapes, n_edges = rows[:, :3].T, rows[:, 3:].T, rows[:, 0].max() + 1
        strides = np.stack([shapes[1] * shapes[2], shapes[2], np.ones_like(shapes[2])])
        table = np.zeros(((1 + both_ways) * n_edges, COLUMNS), np.intp)
        table[:, SIZE].reshape(-1, n_edges)[:, edges] = shapes
        table[:, LENGTH] = -(-table[:, SIZE] // chunk) * chunk
        # By axis: the message that leaves a tensor, and the one that comes in.
        down = np.array([[0], [n_edges], [n_edges]])
        leaving, coming = edges + down, edges + n_edges - down
        made, copies, origins = [], [], _starts(shapes.prod(0))
        for axes in [[1, 2, 0], [0, 2, 1], [0, 1, 2]][: 3 if both_ways else 1]:
            own = leaving[axes[2]]
            table[own, FIRST], table[own, SECOND] = coming[axes[:2]]
            made.append(own)
            copies.append([table[own, LENGTH], origins, *shapes[axes], *strides[axes]])
        sites = np.array(list(leaves), np.intp)
        codes, sizes = (
            np.array([t.shape for t in leaves.values()], int).reshape(-1, 2).T
        )
        table[sites, CODES], table[sites, SPAN] = codes, -(-codes // chunk) * chunk
        ones, origins = np.ones_like(sites), len(flat) + _starts(codes * sizes)
        copies.append(
            [table[sites, SPAN], origins, ones, sizes, codes, ones, ones, sizes]
        )
        owners, plan = np.concatenate([*made, sites]), np.concatenate(copies, 1)
        length, _, p, q, *_ = plan
        table[owners, START] = _starts(p * q * length)
        tensors = np.zeros((p * q * length).sum(), dtype)
        source = np.concatenate([flat, *map(np.ravel, leaves.values())], dtype=dtype)
        _lay_out(np.vstack([table[owners, START], plan]).T.copy(), source, tensors)

        # A message has no more vectors than entries, nor than its inputs give.
        ranks = np.ones(len(table), np.intp)
        routed = slice(len(owners) - len(sites))
        ranks[owners[routed]] = np.minimum(table[owners, SIZE], p * q)[routed]
        slots = ranks * table[:, LENGTH]
        table[:, SLOT] = _starts(slots)
        sides = table[owners[routed], LENGTH] * np.maximum(p, q)[routed]
        work = max(slots.max(), sides.max(), table[:, SPAN].max())
        return cls(table, edges[0].copy(), tensors, int(slots.sum()), int(work))
