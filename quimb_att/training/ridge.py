"""The prior that keeps a tree from fitting noise.

In the Schmidt basis of its three edges, each entry of the centre has the same
sampling noise, while its signal falls with the three Schmidt weights. So weak
entries are shrunk the most. That also removes the entanglement that random
phases would add, which no probability shows but which fills the bonds.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import autoray as ar

from .. import kernels
from ..backends import Array
from . import constants


@dataclass(frozen=True)
class Ridge:
    """A penalty of this ``strength``, for a model of ``rows`` rows."""

    strength: float
    rows: float

    @property
    def floor(self) -> float:
        """The sampling variance of one entry of the centre: ``1 / (4 * rows)``."""
        return 0.25 / self.rows

    def bond_size(self, weights: Array, entries: int = 0) -> int:
        """How many directions to keep, if each costs this many ``entries``.

        One more stays than the data support, since two neighbouring bonds may
        gain only when both grow.
        """
        noise = min(entries, self.rows) * constants.NOISE_AN_ENTRY
        cutoff = self.floor * max(constants.LEAST_NOISE, noise)
        cutoff *= min(1.0, self.strength / constants.NOISELESS_STRENGTH) ** 2
        return int((weights > cutoff).sum()) + 1

    def penalties(self, weights: Sequence[Array]) -> Array:
        """``(k, i, j)`` costs of the squared entries, from the edges' Schmidt weights.

        They are proportional to ``(w[k] * w[i] * w[j]) ** (-1 / 3)``.
        """
        scale = self.strength * (constants.RIDGE_ROWS / self.rows) ** (2 / 3)
        k, i, j = ((w + self.floor) ** (1 / 3) for w in weights)
        return (scale / k)[:, None, None] / (i[:, None] * j)

    def schmidt(self, tensor: Array, axis: int, is_site: bool) -> tuple[Array, Array]:
        """The weights and basis vectors of one axis of the centre."""
        matrix = tensor.swapaxes(0, axis).reshape(tensor.shape[axis], -1)
        gram = matrix @ matrix.conj().T
        weights, basis = kernels.principal(gram)
        weights = abs(weights)
        if is_site:
            # A rare state has little weight for being rare, not for being noise.
            marginal = -ar.do("sort", -gram.diagonal().real)
            weights = (weights + self.floor) / (len(gram) * (marginal + self.floor))
        return weights, basis
