"""How far the rows support each of a tree's splits, by the bootstrap."""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

import numpy as np

from ..inference.likelihood import complete
from ..interop.export import leaf_spans
from ..search.likelihood import Batch, FixedRate, Likelihood
from ..search.pair import Pair
from ..search.scores import ROUNDING
from ..search.walk import Walk
from ..tree.leaves import narrow, wide_sites, with_bases
from ..tree.moves import PAIRINGS
from ..tree.rooted import Rooted
from ..tree.state import TreeState
from ..tree.truncation import Truncation
from .rows import Rows
from .sites import Sites
from .starts.quartets import Quartets, pairing_products
from .stream import Stream

_RESAMPLES = 200
# A site is on the wrong side if by this many standard errors. Setting every site
# against every bond costs their square, so it is done up to so many sites.
_STRAY_ERRORS, _MOST_CROSSED, _BONDS_AT_ONCE = 2, 4096, 64
# A rival split keeps this many times the bond's directions, which is nearly all its
# weight. Larger merged tensors, or more entries of messages, would take too long.
_RIVAL_ROOM, _MOST_MERGED, _MESSAGE_ENTRIES = 4, 1 << 23, 1 << 25


def _resampled(rows: Rows, rng: np.random.Generator) -> np.ndarray:
    """``(rows, resamples)`` factors on the weights: a Bayesian bootstrap."""
    draws = rows.observations[:, None]
    return (rng.gamma(draws, size=(len(rows), _RESAMPLES)) / draws).astype(np.float32)


def _by_correlation(quartets: Quartets, bond: int, factors: np.ndarray) -> float | None:
    """By the four-point test, unless no pairing has both its pairs correlate."""
    if not quartets.can_tell(bond):
        return None
    values = quartets.branches(bond)
    moments = (values[:, None] * values).reshape(-1, len(factors)) @ factors
    products = pairing_products(moments.T.reshape(-1, len(values), len(values)))
    return float(np.mean(products[:, 0] > products[:, 1:].max(1) + ROUNDING))


def _contradicted(quartets: Quartets) -> Iterator[int]:
    """The bonds that have a site, however deep in a branch, on the wrong side."""
    topology = quartets.topology
    if topology.n_leaves > _MOST_CROSSED:
        return
    spans, descent = leaf_spans(topology, 0), topology.descent(0)
    places = np.array([spans[leaf].start for leaf in range(topology.n_leaves)])
    for first in range(0, len(descent), _BONDS_AT_ONCE):
        chunk = descent[first : first + _BONDS_AT_ONCE]
        strays = quartets.strays([bond for _, bond in chunk])
        for (node, bond), errors in zip(chunk, strays, strict=True):
            beyond = (places >= spans[bond].start) & (places < spans[bond].stop)
            at_first_end = beyond == (topology.ends[bond][0] == node)
            if np.where(at_first_end, *errors).max() > _STRAY_ERRORS:
                yield bond


@dataclass
class _Inspection(Likelihood):
    """An objective that changes nothing, and shows each pair to a function."""

    look: Callable[[Pair], None] = field(kw_only=True)

    def improve(self, pair: Pair) -> Pair:
        self.look(pair)
        return pair


def _by_information(
    state: TreeState, bonds: Collection[int], rows: Rows, rng: np.random.Generator
) -> dict[int, float]:
    """By which of a bond's pairings carries the least mutual information."""
    rows = rows.batch(
        _MESSAGE_ENTRIES // sum(map(state.size, state.topology.bonds)), rng
    )
    codes = complete(Rooted.from_state(state), rows.codes, rng)
    weights = _resampled(rows, rng) * (rows.weights / rows.total)[:, None]
    support = dict.fromkeys(bonds, 0.0)

    def look(pair: Pair) -> None:
        if walk.bond in support and math.prod(pair.merged_shape) <= _MOST_MERGED:
            room = _RIVAL_ROOM * max(pair.size, *pair.merged_shape)
            merged, limits = pair.merged(), Truncation(room, seed=rng)
            pairs = [pair, *(merged.split(order, limits) for order in PAIRINGS[1:])]
            # By chance, each entry gains half a nat, and the choice of sites some more.
            entries = pair.centre.tensor.size + pair.isometry.tensor.size
            chance = (entries / 2 + 4 * math.log(codes.shape[1])) / rows.evidence
            own, *rivals = np.array([*map(objective.pointwise, pairs)]) @ weights
            support[walk.bond] = float(np.mean(own < np.min(rivals, 0) - chance))

    batch = Batch.of(codes, state.tensors[0], rows.weights, keep_scales=False)
    objective, walk = _Inspection(batch, FixedRate(0), 0, look=look), Walk(state, rng)
    walk.begin(objective)
    while walk.waiting:
        walk.step(None)
    return support


def split_support(
    state: TreeState,
    rows: Rows | Stream,
    sites: Sites,
    rng: np.random.Generator,
) -> dict[int, float]:
    """For each bond, the share of resamples in which its pairing is the best."""
    if not state.topology.bonds:
        return {}
    quartets = Quartets(state.topology, sites.binned(rows, rng), sites.sizes, rng)
    factors = _resampled(quartets.rows, rng)
    found = {b: _by_correlation(quartets, b, factors) for b in state.topology.bonds}
    found |= dict.fromkeys(_contradicted(quartets), 0.0)
    unclear = [bond for bond, value in found.items() if value is None]
    if unclear:
        state = with_bases(state, sites.bases).normalised()
        narrow(state, wide_sites(state), state.dtype, lossy=True)
        found |= _by_information(
            state, unclear, rows.batch(len(quartets.rows), rng), rng
        )
    return {bond: value or 0.0 for bond, value in found.items()}
