"""A whole tree as one flat array and a table, which both kinds of kernel run."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..backends import Array
from .cpu import panels

# Columns of a program's table: where a tensor starts, its shape, where its
# three messages start, which sites its two inputs are, and where those sites'
# tables start. The last four are -1 where there is none.
START, K, I, J, OUT, A, B, SITE_A, SITE_B, LEAF_A, LEAF_B = range(11)  # noqa: E741

TINY = panels.TINY
# A row whose amplitude all but vanishes would overflow the gradient.
LEAST_SQUARE = 1e-8
# A density of a smaller trace has no inverse in double precision.
LEAST_TRACE = 1e-300
MOMENTUM = 0.8
# Newton-Schulz iterations: the most, and the squared error that needs no more.
ITERATIONS, ORTHONORMAL = 8, 0.003


class Step(NamedTuple):
    """One contraction: the edges ``a`` and ``b`` make the edge ``out``."""

    out: int
    a: int
    b: int
    shape: tuple[int, ...]


def size_class(shape: Sequence[int]) -> tuple[int, ...]:
    """Sizes up to 4, up to 16, ... are padded together, which bounds the waste."""
    return tuple(max((size - 1).bit_length() + 1, 2) // 2 for size in shape)


@dataclass(frozen=True, eq=False)
class Program:
    """Steps that turn sites into an amplitude, with their memory laid out.

    The tensors lie end to end in one flat array.

    Attributes
    ----------
    table : ndarray, shape (steps, 11)
    n_entries, n_components, n_work : int
        The sizes of all tensors, of one row's messages, and of a step's scratch.
    batches : callable
        Gives the steps' positions in groups that can run at once, in order.
    leaves : mapping
        From a site to its ``(codes, size)`` table. The others are one-hot.
    """

    table: np.ndarray
    n_entries: int
    n_components: int
    n_work: int
    batches: Callable[[], list[list[int]]]
    leaves: Mapping[int, Array]

    @classmethod
    def from_steps(
        cls,
        steps: Sequence[Step],
        keep: bool,
        batches: Callable[[], list[list[int]]],
        leaves: Mapping[int, Array],
    ) -> Program:
        """Lay out ``steps``. Only a backward pass needs to ``keep`` messages."""
        slots: dict[int, int] = {}
        spare: dict[int, list[int]] = {}
        rows, n_leaves = [], len(steps) + 1
        entries = components = 0
        sizes = [math.prod(table.shape) for table in leaves.values()]
        starts = dict(zip(leaves, np.cumsum([0, *sizes]), strict=False))
        for out, a, b, shape in steps:
            for edge, size in zip((out, a, b), shape, strict=True):
                if edge in slots:
                    continue
                if spare.get(size):
                    slots[edge] = spare[size].pop()
                else:
                    slots[edge] = components
                    components += size
            sites = [edge if edge < n_leaves else -1 for edge in (a, b)]
            sites += [starts.get(edge, -1) for edge in (a, b)]
            rows.append([entries, *shape, slots[out], slots[a], slots[b], *sites])
            entries += math.prod(shape)
            if not keep:
                spare.setdefault(shape[1], []).append(slots[a])
                spare.setdefault(shape[2], []).append(slots[b])
        work = max(panels.work_size(*step.shape) for step in steps)
        return cls(np.array(rows, np.intp), entries, components, work, batches, leaves)

    @functools.cached_property
    def flat_leaves(self) -> np.ndarray:
        """The leaves' tables end to end, for the compiled kernels."""
        return np.concatenate([table.ravel() for table in self.leaves.values()])

    def leaves_like(self, flat: np.ndarray) -> np.ndarray:
        """`flat_leaves`, or with none ``flat``, since a kernel needs some array."""
        return self.flat_leaves if self.leaves else flat

    @functools.cached_property
    def largest(self) -> int:
        """The most entries in one tensor."""
        return int(self.table[:, K : J + 1].prod(1).max())

    @functools.cached_property
    def parts(self) -> list[np.ndarray]:
        """The table dealt into parts, for work that takes each tensor alone."""
        return [self.table[first::8].copy() for first in range(8)]

    def cost(self, dtype: np.dtype) -> int:
        """Roughly, the real multiply-adds in one row's amplitude."""
        return (self.n_entries + 32 * len(self.table)) * (4 if dtype.kind == "c" else 1)

    def split(self, flat: Array) -> list[Array]:
        """Views of the tensors in ``flat``."""
        return [
            flat[start : start + k * i * j].reshape(k, i, j)
            for start, k, i, j in self.table[:, :4].tolist()
        ]


class Moments(NamedTuple):
    """What the steps of one round share, each laid out as the flat tensors are.

    ``decay`` is the ridge's pull towards zero, and ``rates`` scale each entry's step.
    ``velocity`` is the running mean of the scaled gradient. ``spread`` is that of a
    row's squared gradient, which counts as at least ``floor``; those two use only the
    first entry of each row of an isometry.
    """

    decay: np.ndarray
    rates: np.ndarray
    floor: np.ndarray
    velocity: np.ndarray
    spread: np.ndarray
