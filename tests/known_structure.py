"""Rows whose true structure is known, and an independent neighbour joining."""

import networkx as nx
import numpy as np


def splits(clades, n):
    """Each inner cut once, as its side without site 0."""
    sides = (set(range(n)) - set(c) if 0 in c else c for c in clades)
    return {frozenset(side) for side in sides if 1 < len(side) < n - 1}


def splits_of(tn):
    return splits([cut[0] for cut in tn.bipartitions().values()], tn.nsites)


def hidden_tree(n, rows, seed, balanced=False):
    """Leaves of a tree of bits that flip by 2 to 25% an edge, its splits, and it."""
    rng = np.random.default_rng(seed)
    nested = rng.permutation(n).tolist()
    while len(nested) > 1:
        places = [0, 0] if balanced else rng.integers([len(nested), len(nested) - 1])
        nested.append(tuple(nested.pop(place) for place in places))
    data, clades = np.empty((rows, n), int), []

    def descend(branch, bits):
        if not isinstance(branch, tuple):
            data[:, branch] = bits
            return {branch}
        flips = rng.random((2, rows)) < rng.uniform(0.02, 0.25, (2, 1))
        clades.append(descend(branch[0], bits ^ flips[0]))
        at = len(clades) - 1
        clades.append(descend(branch[1], bits ^ flips[1]))
        return clades[at] | clades[-1]

    descend(nested[0], rng.integers(2, size=rows))
    return data, splits(clades, n), nested[0]


def neighbour_joining(bits):
    """The splits that it finds on information distances."""
    table = -np.log(abs(np.corrcoef(bits.T)).clip(1e-9))
    groups, clades = [{i} for i in range(len(table))], []
    while len(groups) > 3:
        sums = table.sum(0)
        scores = (len(groups) - 2) * table - sums - sums[:, None]
        np.fill_diagonal(scores, np.inf)
        a, b = sorted(np.unravel_index(scores.argmin(), scores.shape))
        table[a] = table[:, a] = (table[a] + table[b] - table[a, b]) / 2
        table = np.delete(np.delete(table, b, 0), b, 1)
        groups[a] = groups[a] | groups.pop(b)
        clades.append(groups[a])
    return splits(clades, bits.shape[1])


def polytree(n, rows, seed):
    """Bits that follow the exclusive-or of their causes by 80%, and the cuts."""
    rng, skeleton = np.random.default_rng(seed), nx.random_labeled_tree(n, seed=seed)
    graph = nx.DiGraph(edge[:: rng.choice([1, -1])] for edge in skeleton.edges)
    data = np.zeros((rows, n), int)
    for effect in nx.topological_sort(graph):
        causes = [*graph.predecessors(effect)]
        flipped = rng.random(rows) < (0.2 if causes else 0.5)
        data[:, effect] = (data[:, causes].sum(1) + flipped) % 2
    cuts = [
        nx.node_connected_component(nx.restricted_view(skeleton, [], [arrow]), arrow[0])
        for arrow in graph.edges
    ]
    return data, splits(cuts, n)


def four_kinds(rows, rng):
    """20 bits from a mixture of four products."""
    shares = np.random.default_rng(99).beta(0.7, 0.7, (4, 20)).clip(0.05, 0.95)
    return (rng.random((rows, 20)) < shares[rng.integers(4, size=rows)]).astype(int)


def checksum(rows, rng, n=12, modulus=2):
    """Random digits whose sum is a multiple of ``modulus``."""
    digits = rng.integers(modulus, size=(rows, n - 1))
    return np.c_[digits, -digits.sum(1) % modulus]


def toric_code(rows, rng):
    """The 18 edges of a 3 x 3 torus, of which every face has an even number set."""
    corners = rng.integers(2, size=(rows, 3, 3))
    edges = [corners ^ np.roll(corners, -1, axis) for axis in (1, 2)]
    return np.stack(edges, -1).reshape(rows, 18)


def many_classes(rows, rng):
    """A code word of 16 bits with 2% flipped, and last its label among 64."""
    words, labels = (
        np.random.default_rng(9).integers(2, size=(64, 16)),
        rng.integers(64, size=rows),
    )
    return np.c_[words[labels] ^ (rng.random((rows, 16)) < 0.02), labels]


def noisy_copy(rows, rng):
    """Six bits, of which the second is the first 95% of the time."""
    bits = rng.integers(2, size=(rows, 6))
    bits[:, 1] = bits[:, 0] ^ (rng.random(rows) < 0.05)
    return bits


def untidy(data, how, rng):
    """The rows as users may bring them, and the options that go with them."""
    count, everywhere = len(data), rng.random(data.shape)
    some = rng.random((count, 1)) < 0.9
    holes = {
        "scattered holes": everywhere < 0.3,
        "two columns mostly missing": some & (np.arange(data.shape[1]) < 2),
        "most rows mostly missing": some & (everywhere < 0.8),
    }
    if how in holes:
        return np.where(holes[how], np.nan, data), {}
    return {
        "as they are": (data, {}),
        "twice": (np.tile(data, (2, 1)), {}),
        "resampled": (data[rng.integers(count, size=2 * count)], {}),
        "whole weights": (data, {"weights": rng.integers(1, 4, count)}),
        "skewed weights": (data, {"weights": rng.lognormal(0, 1.5, count)}),
    }[how]


UNTIDY = (
    "as they are",
    "twice",
    "resampled",
    "whole weights",
    "skewed weights",
    "scattered holes",
    "two columns mostly missing",
    "most rows mostly missing",
)
