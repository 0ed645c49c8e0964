"""The four-point test, which finds the true tree of hidden variables.

In such a tree, correlations multiply along paths. So of the three ways to pair four
branches, ``r(a, b) * r(c, d)`` is largest for the true one, and equal for the other
two. Mutual information has no such promise: it joins two short branches that are not
neighbours. Each branch stands in by the linear summary of its sites that best predicts
the branches beyond it, which has far less noise than a distance between two sites.
"""

import functools
from collections.abc import Sequence

import numpy as np

from ...tree.moves import PAIRINGS
from ...tree.topology import Topology
from .. import constants
from ..rows import Rows, smoothed_marginal
from ..stream import Stream
from .clustering import join_neighbours
from .couplings import contrast_table

# Neighbour joining costs the cube of the sites.
_MOST_SITES, _MOST_STATES = 1024, 64
_MOST_CELLS, _MOST_ROWS = 1 << 25, 50_000
# Ordered states are grouped down to this many, and a summary has at most this many
# components: as many as a base of DNA needs.
_MOST_GROUPS, _MOST_COMPONENTS = 20, 3
# Keeps a direction with no variance from being scaled up.
_LEAST_VARIANCE = 1e-4
_LEFT, _RIGHT = np.array(PAIRINGS).reshape(3, 2, 2).transpose(2, 0, 1)


def _whitened(values: np.ndarray) -> np.ndarray:
    variances, axes = np.linalg.eigh(values @ values.T)
    return (axes / np.sqrt(variances.clip(0) + _LEAST_VARIANCE)).T @ values


def _summary(
    parts: Sequence[np.ndarray], targets: Sequence[np.ndarray], size: int
) -> np.ndarray:
    """The ``size`` combinations of ``parts`` that correlate most with ``targets``."""
    values = _whitened(np.concatenate(parts))
    cross = values @ np.concatenate(targets).T
    return np.linalg.eigh(cross @ cross.T)[1][:, -size:].T @ values


def _correlations(moments: np.ndarray, k: int) -> np.ndarray:
    """One ``r`` for each ``(k, k)`` block: its singular values' geometric mean."""
    if k == 1:
        return abs(moments)
    *front, height, width = moments.shape
    blocks = moments.reshape(*front, height // k, k, width // k, k).swapaxes(-2, -3)
    return abs(np.linalg.det(blocks)) ** (1 / k)


def _pair_correlations(moments: np.ndarray) -> np.ndarray:
    """``(..., 3, 2)``, from four summaries' ``(..., 4 * k, 4 * k)`` second moments."""
    return _correlations(moments, moments.shape[-1] // 4)[..., _LEFT, _RIGHT]


def pairing_products(moments: np.ndarray) -> np.ndarray:
    """``(..., 3)`` figures of the test, one for each of the ``PAIRINGS``."""
    return _pair_correlations(moments).prod(-1)


class Quartets:
    """A topology, with a summary of the branch on either side of every edge.

    A summary is ``(components, rows)``, with orthonormal components. A hole adds zero,
    which to the test is only more noise on that site.

    Attributes
    ----------
    topology : Topology
        A copy, which `improve` changes.
    rows : Rows
        Those that the summaries are of.
    """

    def __init__(
        self,
        topology: Topology,
        rows: Rows | Stream,
        sizes: Sequence[int],
        rng: np.random.Generator,
    ) -> None:
        self.topology = topology = topology.copy()
        width = sum(min(size, _MOST_GROUPS) for size in sizes)
        self.rows = batch = rows.batch(min(_MOST_ROWS, _MOST_CELLS // width), rng)
        roots = np.sqrt(batch.weights / batch.total).astype(np.float32)
        self._sites = [
            _whitened(
                contrast_table(smoothed_marginal(counts), _MOST_GROUPS).T[:, states]
                * roots
            )
            for counts, states in zip(batch.counts(sizes), batch.codes.T, strict=True)
        ]
        self._size = self._components()
        # By an edge, and the node that the summary arrives at.
        self._arriving: dict[tuple[int, int], np.ndarray] = {}
        for site, values in enumerate(self._sites):
            self._arriving[site, topology.ends[site][0]] = values
        descent = topology.descent(0)
        outwards = [(topology.across(node, edge), edge) for node, edge in descent]
        for node, edge in descent[::-1] + outwards:
            parts = [self._arriving[e, node] for e in topology.others(node, edge)]
            summary = _summary(parts, parts, self._size)
            self._arriving[edge, topology.across(node, edge)] = summary
        self.improve(rewire=False)

    def _components(self) -> int:
        """How many directions of comparable strength neighbouring sites share."""
        most = min(_MOST_COMPONENTS, *map(len, self._sites))
        spectrum = np.zeros(most)
        for legs in self.topology.legs:
            sites = [self._sites[edge] for edge in legs if edge < len(self._sites)]
            if len(sites) == 2:
                spectrum += np.linalg.svdvals(sites[0] @ sites[1].T)[:most]
        return int((spectrum >= spectrum[0] / 2).sum())

    def _around(self, bond: int) -> list[tuple[int, int]]:
        topology = self.topology
        return [(e, n) for n in topology.ends[bond] for e in topology.others(n, bond)]

    def branches(self, bond: int) -> np.ndarray:
        """The four summaries that meet at ``bond``, stacked: one end's first."""
        four = [self._arriving[key] for key in self._around(bond)]
        for at, values in enumerate(four):
            if len(values) > self._size:
                four[at] = _summary([values], four[:at] + four[at + 1 :], self._size)
        return np.concatenate(four)

    def products(self, bond: int) -> np.ndarray:
        """The test's figure for each of the ``PAIRINGS``."""
        values = self.branches(bond)
        return pairing_products(values @ values.T)

    def can_tell(self, bond: int) -> bool:
        """Whether both pairs of some pairing surely correlate, as the test needs."""
        values = self.branches(bond)
        weaker = _pair_correlations(values @ values.T).min(-1)
        return weaker.max() * self.rows.evidence**0.5 > constants.SURE_ERRORS

    def _noise(self, products: np.ndarray) -> np.ndarray:
        """About the standard error of a product of two correlations."""
        return np.sqrt(products / self.rows.evidence)

    def winner(self, bond: int, errors: float) -> int:
        """The best pairing, if the present one has a start of so many ``errors``."""
        products = self.products(bond)
        products[0] += errors * self._noise(products[0])
        return int(products.argmax())

    def _swap(self, bond: int, pairing: int) -> None:
        keys, legs = self._around(bond), self.topology.legs
        (a, near), (b, far) = keys[1], keys[PAIRINGS[pairing][1]]
        legs[near][legs[near].index(a)], legs[far][legs[far].index(b)] = b, a
        self.topology.follow_legs(near, far)
        self._arriving[a, far] = self._arriving.pop((a, near))
        self._arriving[b, near] = self._arriving.pop((b, far))

    def improve(self, rewire: bool = True) -> int:
        """Visit each bond inwards and then outwards. Returns the number of moves."""
        moves, bonds = 0, [bond for _, bond in self.topology.descent(0)]
        for bond in bonds[::-1] + bonds:
            if rewire and (pairing := self.winner(bond, constants.QUARTET_MARGIN)):
                self._swap(bond, pairing)
                moves += 1
            four = [self._arriving[key] for key in self._around(bond)]
            near, far = self.topology.ends[bond]
            self._arriving[bond, far] = _summary(four[:2], four[2:], self._size)
            self._arriving[bond, near] = _summary(four[2:], four[:2], self._size)
        return moves

    def fit_a_tree(self) -> bool:
        """Whether the two losing pairings agree, as in a tree of hidden variables."""
        least, middle, most = np.sort([*map(self.products, self.topology.bonds)]).T
        return (middle - least).sum() <= max(
            constants.MISFIT_ERRORS * self._noise(middle).sum(),
            constants.MISFIT_SHARE * (most - least).sum(),
        )

    @functools.cached_property
    def _site_summaries(self) -> np.ndarray:
        """``(sites * components, rows)``."""
        sites = []
        for site, values in enumerate(self._sites):
            (node,) = self.topology.ends[site]
            rest = [self._arriving[e, node] for e in self.topology.others(node, site)]
            sites.append(_summary([values], rest, self._size))
        return np.concatenate(sites)

    def distances(self) -> np.ndarray:
        """``-log(r)`` between all sites, which adds up along the paths of a tree."""
        values = self._site_summaries
        return -np.log(_correlations(values @ values.T, self._size).clip(1e-9))

    def strays(self, bonds: Sequence[int]) -> np.ndarray:
        """How far each site would rather be across each bond, in standard errors.

        The shape is ``(bonds, ends, sites)``. It is the test on a site, all of one
        end's side, and the other end's two branches.
        """
        k, sixes = self._size, []
        for bond in bonds:
            near, far = self.topology.ends[bond]
            sides = self._arriving[bond, far], self._arriving[bond, near]
            sixes.append(np.concatenate([self.branches(bond), *sides]))
        values = np.array(sixes)
        among = _correlations(values @ values.swapaxes(1, 2), k)[..., None]
        cross = values.reshape(-1, len(self.rows)) @ self._site_summaries.T
        sites = _correlations(cross.reshape(len(bonds), 6 * k, -1), k)
        excess = []
        for side, c, d in (4, 2, 3), (5, 0, 1):
            stays = sites[:, side] * among[:, c, d]
            leaves = np.maximum(
                sites[:, c] * among[:, side, d], sites[:, d] * among[:, side, c]
            )
            spread = sites[:, [side, c, d]].max(1) + among[
                :, [side, side, c], [c, d, d]
            ].max(1)
            excess.append((leaves - stays) * self.rows.evidence**0.5 / (spread + 1e-9))
        return np.stack(excess, 1)

    def settle(self) -> Topology:
        """Move until every bond passes the test."""
        for _ in range(constants.QUARTET_PASSES):
            if not self.improve():
                break
        return self.topology


def _as_hidden_tree(
    topology: Topology,
    rows: Rows | Stream,
    sizes: Sequence[int],
    rng: np.random.Generator,
) -> Quartets | None:
    if not 3 < len(sizes) <= _MOST_SITES or max(sizes) > _MOST_STATES:
        return None
    quartets = Quartets(topology, rows, sizes, rng)
    return quartets if quartets.fit_a_tree() else None


def hidden_tree(
    guess: Topology, rows: Rows | Stream, sizes: Sequence[int], rng: np.random.Generator
) -> Topology | None:
    """The tree of hidden variables behind the rows, if they look as if they had one."""
    if (quartets := _as_hidden_tree(guess, rows, sizes, rng)) is None:
        return None
    return Quartets(join_neighbours(quartets.distances()), rows, sizes, rng).settle()


def tested_bonds(
    topology: Topology,
    rows: Rows | Stream,
    sizes: Sequence[int],
    rng: np.random.Generator,
) -> set[int]:
    """If the rows look so, the bonds that the test can judge and does not reject."""
    if (quartets := _as_hidden_tree(topology, rows, sizes, rng)) is None:
        return set()
    judged = filter(quartets.can_tell, topology.bonds)
    return {
        bond for bond in judged if not quartets.winner(bond, constants.AGAINST_ERRORS)
    }
