"""Probability tables over a few sites, and over every pair."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence

import autoray as ar
import numpy as np

from .. import kernels
from ..backends import Array, picked, to_backend, to_host
from ..tree.rooted import Rooted
from ..tree.state import to_front
from .conditioning import conditioned
from .evidence import DOUBTFUL, double

Bins = Mapping[int, np.ndarray]

MAX_TABLE = 1 << 26
_MAX_ENTRIES = 1 << 28


def refuse_large_table(shape: Sequence[int]) -> None:
    if math.prod(shape) > MAX_TABLE:
        raise ValueError(
            f"A table over these {len(shape)} sites is too large to build: the limit "
            f"is {MAX_TABLE:,} entries. Ask for fewer sites, or use log_prob, "
            "posteriors or sample, which build no table."
        )


def _flatten(density: Array) -> Array:
    """A density, diagonal or not, as a ``(size * size, rows)`` matrix."""
    if density.ndim == 2:
        density = ar.do("eye", len(density), like=density)[:, :, None] * density
    return density.reshape(-1, density.shape[-1])


def _overlaps(a: Array, b: Array) -> Array:
    """Close every density of ``a`` with every one of ``b`` across one edge."""
    if a.ndim == b.ndim == 2:
        return (a.T @ b).real
    return (_flatten(a).T @ _flatten(b)).real


def _balanced(rooted: Rooted, lengths: Mapping[int, int]) -> Rooted:
    """Hang the tree so that neither side of it holds most of the table."""
    bits = {leaf: math.log(length) for leaf, length in lengths.items()}
    for step in rooted.steps[:-2]:
        bits[step.out] = bits.get(step.a, 0) + bits.get(step.b, 0)
    half = sum(bits[leaf] for leaf in lengths) / 2
    if half < math.log(16):
        return rooted
    edge = min(bits, key=lambda edge: abs(bits[edge] - half))
    return Rooted.from_state(rooted.to_state(), edge)


def _entries(rooted: Rooted, leaf: int, bins: Bins) -> Array:
    """A leaf's density for each entry of a table: a state, or one of its ``bins``."""
    xp = ar.get_namespace(rooted.like)
    if leaf not in rooted.tables:
        return xp.eye(rooted.sizes[leaf])
    table = rooted.tables[leaf]
    if leaf not in bins:
        return table.T.conj()[:, None] * table.T
    ends = np.searchsorted(bins[leaf], np.arange(bins[leaf][-1] + 2)).tolist()
    parts = (table[first:stop] for first, stop in itertools.pairwise(ends))
    return xp.stack([part.conj().T @ part for part in parts], -1)


def n_entries(sizes: Sequence[int], bins: Bins) -> list[int]:
    """The length of each site's axis in a table."""
    return [int(bins[i][-1]) + 1 if i in bins else n for i, n in enumerate(sizes)]


def _readable(rooted: Rooted, leaves: Iterable[int], bins: Bins) -> Rooted:
    """The tree with one-hot leaves, where a density for each state would be large."""
    wide = [leaf for leaf in leaves if leaf in rooted.tables and leaf not in bins]
    if not (
        wide := [
            leaf for leaf in wide if rooted.sizes[leaf] ** 2 > rooted.n_codes(leaf)
        ]
    ):
        return rooted
    state = rooted.to_state()
    for leaf in wide:
        state.absorb(state.topology.ends[leaf][0], leaf, rooted.tables[leaf])
    state.tables = {leaf: t for leaf, t in rooted.tables.items() if leaf not in wide}
    return Rooted.from_state(state)


def marginal(
    rooted: Rooted, leaves: Sequence[int], given: Mapping[int, int], bins: Bins
) -> np.ndarray:
    """The table over ``leaves``, given possible states of other leaves."""
    free = [leaf for leaf in leaves if leaf not in given]
    table, least = _weights(rooted, free, given, bins)
    if least < DOUBTFUL:
        table = _weights(conditioned(rooted, given)[0], free, {}, bins)[0]
    if len(free) < len(leaves):
        sizes = n_entries([*map(rooted.n_codes, range(rooted.n_leaves))], bins)
        shown = {
            i: bins[i][state] if i in bins else state for i, state in given.items()
        }
        table, rest = np.zeros([sizes[leaf] for leaf in leaves]), table
        table[tuple(shown.get(leaf, slice(None)) for leaf in leaves)] = rest
    return table / table.sum()


def _weights(
    rooted: Rooted, leaves: Sequence[int], given: Mapping[int, int], bins: Bins
) -> tuple[np.ndarray, float]:
    """The table before it is normalised, and the smallest scale met on the way."""
    rooted = _readable(double(rooted), leaves, bins)
    xp, scales = ar.get_namespace(rooted.like), []
    # An edge carries one density for each joint state of the leaves asked below.
    densities = {leaf: _entries(rooted, leaf, bins) for leaf in leaves}
    lengths = {leaf: density.shape[-1] for leaf, density in densities.items()}
    rooted, asked = _balanced(rooted, lengths), {leaf: [leaf] for leaf in leaves}
    for leaf, state in given.items():
        code = to_backend(np.array([state]), rooted.like)
        densities[leaf] = rooted.leaf_message(leaf, code, holes=True)
    for step, tensor in rooted:
        if not (step.a in densities or step.b in densities or step.out == rooted.top):
            continue
        a, b = (
            densities.pop(edge)
            if edge in densities
            else xp.ones((rooted.sizes[edge], 1))
            for edge in (step.a, step.b)
        )
        asked[step.out] = asked.pop(step.a, []) + asked.pop(step.b, [])
        n_a, n_b = a.shape[-1], b.shape[-1]
        if step.out == rooted.top:
            nothing = rooted.ones(1, n_a)
            across = kernels.sandwich(to_front(tensor, 2), nothing, a, b.ndim == 2)
            table = _overlaps(across, b).clip(0)
            continue
        if n_a * n_b * max(step.shape) ** 2 > _MAX_ENTRIES:
            raise ValueError(
                "This table is too large to build at these bonds: ask for fewer sites."
            )
        from_a, from_b = divmod(np.arange(n_a * n_b), n_b)
        density = kernels.sandwich(tensor, picked(a, from_a), picked(b, from_b))
        scales.append(abs(density).max() + 1e-300)
        densities[step.out] = density / scales[-1]
    order = asked[rooted.top]
    least = float(xp.stack([*scales, table.sum()]).min()) if given else 1.0
    table = to_host(table).reshape([lengths[leaf] for leaf in order])
    return table.transpose([order.index(leaf) for leaf in leaves]), least


def pair_marginals(rooted: Rooted, n_sites: int, bins: Bins) -> np.ndarray:
    """All two-site tables, as one matrix with a row for each entry of each site."""
    leaves = range(rooted.n_leaves)
    starts = np.cumsum([0, *n_entries([*map(rooted.n_codes, leaves)], bins)])
    if starts[-1] ** 2 > _MAX_ENTRIES:
        raise ValueError(
            f"The table of all pairs of {starts[-1]:,} states is too large to build: "
            "use marginal on the pairs that you need."
        )
    rooted = _readable(double(rooted), leaves, bins)
    xp = ar.get_namespace(rooted.like)
    joint = xp.zeros((int(starts[-1]),) * 2, dtype="float64")
    above = rooted.environments()
    densities, states = {}, {}
    for leaf in leaves:
        densities[leaf] = own = _entries(rooted, leaf, bins)
        states[leaf] = to_backend(np.arange(*starts[leaf : leaf + 2]), joint)
        single = (
            above[leaf].diagonal()[:, None] if own.ndim == 2 else above[leaf][..., None]
        )
        joint[states[leaf], states[leaf]] = _overlaps(single, own)[0]
    for (out, a, b, (_, i, j)), tensor in rooted:
        if len(states[a]) > len(states[b]):
            tensor, a, b, i, j = tensor.swapaxes(1, 2), b, a, j, i
        from_a, from_b = densities.pop(a), densities.pop(b)
        on_a, on_b = states.pop(a), states.pop(b)
        # The pairs whose path turns at this tensor.
        outside = picked(above[out][..., None], np.zeros(len(on_a), int))
        across = kernels.sandwich(
            to_front(tensor, 2), outside, from_a, from_b.ndim == 2
        )
        block = _overlaps(across, from_b).clip(0)
        joint[on_a[:, None], on_b], joint[on_b[:, None], on_a] = block, block.T
        raised = (
            kernels.sandwich(tensor, from_a, rooted.ones(j, len(on_a))),
            kernels.sandwich(tensor, rooted.ones(i, len(on_b)), from_b),
        )
        densities[out] = xp.concatenate(raised, axis=-1)
        states[out] = xp.concatenate([on_a, on_b])
    return to_host(joint)[: starts[n_sites], : starts[n_sites]]
