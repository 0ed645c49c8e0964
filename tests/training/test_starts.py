"""The starts that compete, each against a truth that is known."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from known_structure import (
    checksum,
    hidden_tree,
    many_classes,
    neighbour_joining,
    polytree,
    splits,
    splits_of,
    toric_code,
)
from numpy.testing import assert_allclose
from scipy import sparse

import quimb_att as att
from quimb_att import kernels
from quimb_att.training.starts.clustering import join_neighbours
from quimb_att.training.starts.grafting import edge_cuts, regraft
from quimb_att.training.starts.relations import null_vectors
from quimb_att.tree.structures import fixed_topology
from quimb_att.tree.topology import Topology


def fit(data, structure="mutual_info", **options):
    tn = att.BornTree.from_data(data, structure=structure, seed=0)
    return tn.optimize(data, seed=0, **options)


def sides(topology):
    """For each edge, the leaves on its far side from node 0."""
    found = {leaf: {leaf} for leaf in range(topology.n_leaves)}
    for node, edge in reversed(topology.descent(0)):
        found[edge] = set().union(*(found[e] for e in topology.others(node, edge)))
    return [found[edge] for edge in range(len(topology.ends))]


def crossings(topology):
    """``[edge, i, j]``: whether the edge parts the two leaves."""
    inside = np.array(
        [np.isin(range(topology.n_leaves), [*s]) for s in sides(topology)]
    )
    return inside[:, :, None] != inside[:, None]


@settings(max_examples=25, deadline=None)
@given(st.integers(4, 14), st.integers(0, 999))
def test_far_moves_keep_a_tree_and_its_cuts(n, seed):
    rng = np.random.default_rng(seed)
    links = np.triu(rng.random((n, n), np.float32) ** 4, 1)
    links, topology = links + links.T, fixed_topology("random", range(n), rng)
    cuts, legs = edge_cuts(topology, links), np.array(topology.legs)
    ends = np.array([[*nodes, -1][:2] for nodes in topology.ends])
    edges, total = rng.permutation(len(ends)), cuts.sum()
    space = np.empty((len(ends), 3), np.intp), np.empty((2, len(ends)))
    fall = kernels.regraft_each(
        legs, ends, cuts, links, edges, rng.random(len(ends)), *space
    )
    truth = (crossings(Topology(legs.tolist())) * links).sum((1, 2)) / 2
    assert_allclose(cuts, truth, atol=1e-4)
    assert fall == pytest.approx(total - truth.sum(), abs=1e-3)


def test_far_moves_gather_blocks_from_a_random_tree():
    rng = np.random.default_rng(0)
    block = rng.permutation(np.arange(60) // 6)
    links = sparse.csr_array((block == block[:, None]).astype(np.float32))
    moved = regraft(fixed_topology("random", range(60), rng), links, 0.0, rng)
    blocks = [set(np.flatnonzero(block == b).tolist()) for b in range(10)]
    assert splits(blocks, 60) <= splits(sides(moved), 60)


@settings(max_examples=25)
@given(st.integers(4, 20), st.integers(0, 999))
def test_neighbour_joining_is_exact_on_a_trees_distances(n, seed):
    rng = np.random.default_rng(seed)
    truth = fixed_topology("random", range(n), rng)
    distances = np.tensordot(rng.uniform(0.1, 1, 2 * n - 3), crossings(truth), 1)
    assert splits(sides(join_neighbours(distances)), n) == splits(sides(truth), n)


@settings(max_examples=25)
@given(st.sampled_from([2, 3, 5]), st.integers(1, 6), st.integers(0, 999))
def test_null_vectors_span_all_solutions(prime, rows, seed):
    matrix = np.random.default_rng(seed).integers(prime, size=(rows, 4))
    every = np.array([*itertools.product(range(prime), repeat=4)])
    basis = null_vectors(matrix, prime)
    assert not (matrix @ basis.T % prime).any()
    assert prime ** len(basis) == (~(every @ matrix.T % prime).any(1)).sum()


@pytest.mark.parametrize(("n", "modulus"), [(8, 2), (40, 2), (7, 3), (6, 4), (5, 10)])
def test_a_checksum_is_learned(n, modulus):
    tn = fit(checksum(3000, np.random.default_rng(0), n, modulus))
    assert (tn.sample(2000, seed=0).sum(1) % modulus == 0).mean() > 0.98


def test_a_noisy_parity_is_learned_among_other_columns():
    rng = np.random.default_rng(0)
    parity = checksum(4000, rng)
    parity[:, 0] ^= rng.random(4000) < 0.05
    tn = fit(np.c_[parity, hidden_tree(8, 4000, 0)[0]])
    odd = np.indices([2] * 12).sum(0) % 2
    truth = np.where(odd, 0.05, 0.95) / 2**11
    # Missing the parity would cost 0.49 nats.
    assert (truth * np.log(truth / tn.marginal(range(12)))).sum() < 0.05


def test_a_fixed_number_of_ones_is_learned():
    rows = np.random.default_rng(0).permuted(
        np.tile(np.arange(16) < 6, (4000, 1)), axis=1
    )
    assert (fit(rows).sample(2000, seed=0).sum(1) == 6).mean() > 0.98


def test_the_toric_code_is_learned():
    rng = np.random.default_rng(0)
    assert fit(toric_code(5000, rng)).nll(toric_code(500, rng)) < 8 * np.log(2) + 0.03


def test_many_small_classes_are_told_apart():
    train, test = np.split(many_classes(4000, np.random.default_rng(0)), [2560])
    classifier = att.BornTreeClassifier(random_state=0).fit(train[:, :-1], train[:, -1])
    assert classifier.score(test[:, :-1], test[:, -1]) > 0.97


@pytest.mark.parametrize("seed", range(3))
def test_a_hidden_tree_is_found_as_well_as_by_neighbour_joining(seed):
    data, truth, _ = hidden_tree(40, 2000, seed)
    assert len(splits_of(fit(data)) & truth) >= len(neighbour_joining(data) & truth)


def test_a_true_start_is_kept():
    data, truth, nested = hidden_tree(40, 2000, 0)
    tn = fit(data, nested)
    assert splits_of(tn) == truth
    assert splits_of(tn.optimize(data, seed=1)) == truth


@pytest.mark.parametrize("seed", range(3))
def test_every_cut_of_a_polytree_is_found(seed):
    data, cuts = polytree(16, 5000, seed)
    assert cuts <= splits_of(fit(data))


def test_far_moves_need_no_restart():
    train, test = np.split(hidden_tree(80, 4000, 0)[0], 2)
    assert fit(train, "random", restart=False).nll(test) < 1.01 * fit(train).nll(test)
