"""The prior that keeps a tree from fitting noise.

In the Schmidt basis of its three edges, each entry of the centre has the same
sampling noise, while its signal falls with the three Schmidt weights. So weak
entries are shrunk the most. That also removes the entanglement that random
phases would add, which no probability shows but which fills the bonds.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import autoray as ar
import numpy as np

from .. import kernels
from ..backends import Array
from ..data.basis import Basis
from . import constants


def _nearby(places: np.ndarray, allowed: np.ndarray | bool) -> np.ndarray:
    """A matrix that averages over the ``places`` within a factor of each."""
    distances = np.log(places[:, None] / places) / constants.SIGNAL_REACH
    kernel = np.exp(-0.5 * distances**2) * allowed
    return kernel / kernel.sum(1, keepdims=True)


@dataclass(frozen=True)
class Ridge:
    """A penalty of this ``strength``, for a model of ``rows`` rows.

    A direction is noise under ``entry_noise`` sampling variances for each entry.
    So many ``spare`` ones stay all the same.
    """

    strength: float
    rows: float
    entry_noise: float = constants.NOISE_AN_ENTRY
    spare: int = 1

    @property
    def floor(self) -> float:
        """The sampling variance of one entry of the centre: ``1 / (4 * rows)``."""
        return 0.25 / self.rows

    def bond_size(self, weights: Array, entries: int = 0) -> int:
        """How many directions to keep, if each costs this many ``entries``.

        A spare one pays, since two neighbouring bonds may gain only when both grow.
        """
        noise = min(entries, self.rows) * self.entry_noise
        cutoff = self.floor * max(constants.LEAST_NOISE, noise)
        cutoff *= min(1.0, self.strength / constants.NOISELESS_STRENGTH) ** 2
        return max(1, int((weights > cutoff).sum()) + self.spare)

    def penalties(self, weights: Sequence[Array]) -> Array:
        """``(k, i, j)`` costs of the squared entries, from the edges' Schmidt weights.

        They are proportional to ``(w[k] * w[i] * w[j]) ** (-1 / 3)``.
        """
        scale = self.strength * (constants.RIDGE_ROWS / self.rows) ** (2 / 3)
        k, i, j = ((w + self.floor) ** (1 / 3) for w in weights)
        return (scale / k)[:, None, None] / (i[:, None] * j)

    def leaf_penalties(
        self, entries: np.ndarray, weights: np.ndarray, basis: Basis | None
    ) -> np.ndarray:
        """Costs of a leaf's squared ``(site, m)`` entries, where ``m`` has ``weights``.

        A Gaussian prior of variance ``v`` costs ``2 * floor / v``. A smooth site takes
        ``v`` from the entries nearby, so it keeps the detail that the rows support. For
        a label it goes as the label's weight, so a rare one follows the others.
        """
        squares = np.square(abs(entries))
        if basis is None:
            signal = (squares.sum(1)[:, None] + self.floor) * (
                weights + self.floor
            ) ** 0.5
            return self.strength * self.floor / signal
        blocks, degrees = basis.directions
        by_degree = _nearby(degrees + 2, blocks[:, None] == blocks)
        signal = by_degree @ squares @ _nearby(np.arange(len(weights)) + 1, True).T
        return 2 * self.strength / (signal / self.floor + constants.LEAST_SIGNAL)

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
