"""Learn a leaf: the few directions of a wide site that the rest of the tree needs.

With the centre on the leaf, a row's amplitude is ``sum(W[code, m] * e[m])``, where
``e`` is the message from all other sites. So a pass costs a row only the leaf's size.
"""

from collections.abc import Collection
from dataclasses import dataclass

import autoray as ar
import numpy as np

from .. import kernels
from ..backends import Array, astype, contiguous, dtype_of, to_backend, to_host
from ..data.basis import Basis
from ..search.likelihood import inputs
from ..search.pair import Half, normalised
from ..tree.leaves import MAX_RANK, narrow, wide_sites
from ..tree.random import gaussian
from ..tree.state import TreeState
from . import constants
from .sites import Sites
from .solver import ConjugateGradients


@dataclass(frozen=True)
class _Lookup:
    """The rows' amplitudes as a linear function of a leaf's ``(size, m)`` entries."""

    basis: Array | None
    n_codes: int
    codes: Array
    others: Array

    def on_codes(self, entries: Array) -> Array:
        return entries if self.basis is None else self.basis @ entries

    def on_basis(self, table: Array) -> Array:
        return table if self.basis is None else self.basis.T @ table

    def amplitudes(self, entries: Array) -> Array:
        table = contiguous(self.on_codes(entries))
        return kernels.leaf_amplitude(table, self.codes, self.others)

    def outer(self, factors: Array) -> Array:
        sums = kernels.leaf_outer(factors, self.codes, self.others, self.n_codes)
        return self.on_basis(sums)


def narrow_new_leaves(state: TreeState, sites: Sites, spared: Collection[int]) -> None:
    """Narrow each wide site whose edge still has all the directions of its column."""

    def is_whole(site: int) -> bool:
        if site in sites.smooth:
            return state.size(site) == sites.smooth[site].size
        return site not in state.tables

    wide = [site for site in wide_sites(state) if site not in spared]
    narrow(state, filter(is_whole, wide), state.dtype, lossy=True)


def fit_leaf(
    table: Array,
    centre: Half,
    codes: Array,
    weights: Array,
    basis: Basis | None,
    solver: ConjugateGradients,
    grow: bool,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """A better table for a site, and the centre to go with it.

    The centre has the site as its first axis. ``basis`` must span the table.
    """
    dtype, ridge = dtype_of(table), solver.ridge
    rest, rows = kernels.isometry(centre.tensor)
    spectrum, axes = kernels.principal(rest.conj().T @ rest)
    rows = axes.conj().T @ rows.reshape(len(rows), -1)
    solver.on_work(ar.size(rows) * len(weights))
    others = kernels.message(centre.holding(rows).tensor, *inputs(centre))
    span = None if basis is None else to_backend(basis.table.astype(dtype), table)
    lookup = _Lookup(span, len(table), codes, contiguous(others.T))
    directions = lookup.on_basis(table)
    entries = directions @ (rest @ axes)

    penalties = ridge.leaf_penalties(to_host(entries), abs(to_host(spectrum)), basis)
    scales = to_backend(astype((1 + penalties) ** -0.5, np.finfo(dtype).dtype), table)
    entries = solver.solve(entries, scales, lookup, weights)

    values, axes = kernels.principal(entries.conj().T @ entries)
    size = table.shape[1] if grow else len(values)
    if grow:
        cost = sum(entries.shape) + constants.LEAF_COST * rows.shape[1]
        needed = ridge.bond_size(values, cost)
        if needed > len(values):
            needed += max(1, needed // constants.GROWTH)
        # A start's directions need a few visits to gain their weight.
        size = min(max(needed, size - size // constants.GROWTH), len(entries), MAX_RANK)
    # Directions with no weight yet let this leaf and another grow together.
    spare = gaussian((max(size - len(values), 0), len(entries)), dtype, rng)
    spare *= (1 + penalties[:, -1]) ** -0.5
    kept = ar.do(
        "concatenate", [(entries @ axes[:, :size]).T, to_backend(spare, table)]
    )
    directions = kernels.isometry(kept)[1]
    tensor = normalised(directions.conj() @ entries @ rows)
    return contiguous(lookup.on_codes(directions.T)), centre.holding(tensor).tensor
