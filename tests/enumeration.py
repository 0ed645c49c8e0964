"""The independent truth: dense vectors, and sums over every row."""

import itertools

import numpy as np
from dense_trees import dense, rough_tree
from hypothesis import strategies as st
from scipy.special import xlogy

import quimb_att as att


def dense_table(model):
    """The probabilities with one axis a site, from quimb's own contraction."""
    if isinstance(model, att.BornMixture):
        tables = map(dense_table, model.trees)
        return sum(w * table for w, table in zip(model.weights, tables, strict=True))
    table = abs(dense(model)) ** 2
    return table / table.sum()


def every_row(shape):
    return np.array(list(itertools.product(*map(range, shape))))


def conditioned(table, given):
    """The table with zeros wherever it disagrees with ``given``, not normalised."""
    table = table.copy()
    for site, value in given.items():
        np.moveaxis(table, site, 0)[np.arange(table.shape[site]) != value] = 0
    return table


def observed(row):
    return {site: int(value) for site, value in enumerate(row) if not np.isnan(value)}


def summed_to(table, sites):
    return np.einsum(table, range(table.ndim), list(sites))


def entropy(table):
    return -xlogy(table, table).sum()


def skewed_tree(sizes, bond, structure, dtype, seed):
    """A rough tree whose tensors have their axes in any order."""
    tn = rough_tree(sizes, bond, structure=structure, dtype=dtype, seed=seed)
    rng = np.random.default_rng(seed)
    for tensor in tn:
        tensor.transpose_(*rng.permutation(tensor.inds).tolist())
    return tn


site_sizes = st.lists(st.integers(1, 4), min_size=1, max_size=7)
seeds = st.integers(0, 2**16)


def trees(sizes=site_sizes):
    return st.builds(
        skewed_tree,
        sizes,
        st.integers(1, 6),
        st.sampled_from(["random", "chain", "balanced"]),
        st.sampled_from(["float64", "complex128"]),
        seeds,
    )


@st.composite
def models(draw):
    """A tree, or a mixture of a few."""
    members = draw(st.lists(trees(st.just(draw(site_sizes))), min_size=1, max_size=3))
    if len(members) == 1:
        return members[0]
    return att.BornMixture(members, np.arange(1, len(members) + 1))
