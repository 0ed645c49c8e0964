"""The walk's third seam: how a cell becomes a vector on its site's edge."""

from dataclasses import dataclass
from typing import Protocol

from .. import kernels
from ..backends import Array


class Leaf(Protocol):
    """A table from a cell's code to a vector on the site's edge."""

    def vectors(self, codes: Array, like: Array) -> Array:
        """``(size, rows)`` for ``(rows,)`` codes, in the dtype and place of ``like``.

        A row's amplitude is the tree contracted with its cells' vectors.
        """


@dataclass(frozen=True)
class OneHot(Leaf):
    """A code is one of ``size`` states."""

    size: int

    def vectors(self, codes: Array, like: Array) -> Array:
        return kernels.one_hot(codes, self.size, like)
