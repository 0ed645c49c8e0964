"""The structure search for quantum states."""

import numpy as np
import pytest
import quimb.tensor as qtn
from dense_trees import (
    assert_same_vector,
    assert_tags_follow_sites,
    dense,
    rough_tree,
    schmidt_values,
)

from quimb_att.interop.convert import tree_from_tn
from quimb_att.interop.export import bipartitions
from quimb_att.interop.mps import tree_to_mps
from quimb_att.search.sweeps import disentangle


def bell_mps(pairs, dtype):
    bell = (np.eye(2) / np.sqrt(2)).astype(dtype)
    tn = qtn.TensorNetwork([qtn.Tensor(bell, (f"k{a}", f"k{b}")) for a, b in pairs])
    return tree_to_mps(tree_from_tn(tn), order="sites")


def total_entropy(tn):
    vector = dense(tn)
    vector /= np.linalg.norm(vector)
    cuts = bipartitions(tn).values()
    weights = np.concatenate([schmidt_values(vector, list(a)) ** 2 for a, _ in cuts])
    return -np.sum(weights * np.log(weights + 1e-300))


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("seed", range(5))
def test_shuffled_bell_pairs_end_with_no_entangled_bond(seed, dtype):
    mps = bell_mps(np.random.default_rng(seed).permutation(14).reshape(-1, 2), dtype)
    assert mps.max_bond() >= 8
    tn = tree_from_tn(mps)
    assert disentangle(tn, inplace=True, seed=seed) is tn
    assert {tn.ind_size(bond) for bond in tn.inner_inds()} == {1}
    assert_same_vector(dense(tn), dense(mps), 1e-5)
    assert_tags_follow_sites(tn)


def test_a_long_chain_of_bell_pairs():
    rng = np.random.default_rng(0)
    order = np.argsort(np.arange(120) + rng.normal(scale=4, size=120))
    tn = disentangle(tree_from_tn(bell_mps(order.reshape(-1, 2), "float64")), seed=0)
    assert {tn.ind_size(bond) for bond in tn.inner_inds()} == {1}


def test_a_hidden_tree_is_found_again():
    truth = rough_tree([2] * 10, 2, seed=3)
    tn = tree_from_tn(tree_to_mps(truth, order="sites"))
    disentangle(tn, inplace=True, max_bond=2, seed=0)
    assert set(bipartitions(tn).values()) == set(bipartitions(truth).values())
    assert_same_vector(dense(tn), dense(truth))


def test_a_ground_state_loses_entanglement_and_nothing_else():
    dmrg = qtn.DMRG2(qtn.MPO_ham_heis(10), bond_dims=32, p0=qtn.MPS_neel_state(10))
    dmrg.solve()
    tn = tree_from_tn(dmrg.state)
    before, twin = total_entropy(tn), tn.copy()
    disentangle(tn, inplace=True, seed=0)
    assert total_entropy(tn) < before - 0.1
    sides = {side for cut in bipartitions(tn).values() for side in cut}
    assert {frozenset({i, i + 1}) for i in range(0, 10, 2)} <= sides
    assert_same_vector(dense(tn), dense(dmrg.state), 1e-8)
    assert bipartitions(disentangle(twin, inplace=True, seed=0)) == bipartitions(tn)


@pytest.mark.parametrize("n", [1, 2, 3])
def test_tiny_trees_are_left_alone(n):
    tn = rough_tree([2] * n)
    assert_same_vector(dense(disentangle(tn.copy())), dense(tn))
    with pytest.raises(ValueError, match="max_bond"):
        disentangle(tn, inplace=True, max_bond=0)


def test_by_default_no_bond_outgrows_the_states_largest():
    dmrg = qtn.DMRG2(qtn.MPO_ham_heis(16), bond_dims=12, p0=qtn.MPS_neel_state(16))
    dmrg.solve()
    tn = disentangle(tree_from_tn(dmrg.state), seed=0)
    assert tn.max_bond() <= dmrg.state.max_bond()
    assert abs(tn.overlap(dmrg.state)) == pytest.approx(1, abs=1e-6)
