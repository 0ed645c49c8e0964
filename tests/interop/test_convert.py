"""Trees from other networks, and to chains and circuits."""

import numpy as np
import pytest
import quimb.tensor as qtn
from dense_trees import (
    BACKENDS,
    assert_same_vector,
    assert_tags_follow_sites,
    dense,
    on_backend,
    rough_tree,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from quimb_att.interop.circuit import tree_to_circuit
from quimb_att.interop.convert import tree_from_tn
from quimb_att.interop.mps import tree_to_mps
from quimb_att.tree.network import read_layout

seeded = settings(max_examples=40, deadline=None, derandomize=True, database=None)


def check_tree(tree, vector, tolerance=1e-9):
    read_layout(tree)
    assert_tags_follow_sites(tree)
    assert all(tree[f"T{node}"] is t for node, t in enumerate(tree))
    assert_same_vector(dense(tree), vector, tolerance)


@seeded
@given(st.integers(1, 7), st.integers(1, 7), st.integers(0, 1000))
def test_any_forest_becomes_a_tree(n_tensors, n_sites, seed):
    rng = np.random.default_rng(seed)
    inds = [[] for _ in range(n_tensors)]
    for node in range(1, n_tensors):
        parent = rng.integers(node)
        for copy in range(rng.choice(3, p=[0.2, 0.6, 0.2])):
            inds[node].append(f"b{node},{copy}")
            inds[parent].append(f"b{node},{copy}")
    for site in range(n_sites):
        inds[rng.integers(n_tensors)].append(f"k{site}")
    sizes = {ind: rng.integers(1, 4) for legs in inds for ind in legs}
    tn = qtn.TensorNetwork(
        [qtn.Tensor(rng.normal(size=[sizes[i] for i in legs]), legs) for legs in inds]
    )
    tn.exponent = 1.5
    vector = dense(tn, [f"k{site}" for site in range(n_sites)])
    check_tree(tree_from_tn(tn), vector)
    assert tn.num_tensors == n_tensors


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_mps_goes_there_and_back(backend):
    mps = qtn.MPS_rand_state(
        6,
        3,
        dtype="complex64",
        seed=0,
        site_ind_id="s{}",
        site_tag_id="S{}",
        tags="MINE",
    )
    mps = on_backend(mps, backend)
    tree = tree_from_tn(mps)
    check_tree(tree, dense(mps), 1e-5)
    back = tree_to_mps(tree)
    assert_same_vector(dense(back), dense(mps), 1e-5)
    assert back.site_order == tuple(range(6))
    assert back.bond_sizes() == [2, 3, 3, 3, 2]
    assert len(tree.tag_map["MINE"]) == 4
    for tn in (tree, back):
        assert (tn.backend, tn.dtype_name) == (backend, "complex64")
        assert (tn.site_ind_id, tn.site_tag_id) == ("s{}", "S{}")


def test_other_vector_networks():
    lattice = qtn.PEPS.rand(2, 3, 1, seed=0)
    tree = tree_from_tn(lattice)
    check_tree(tree, dense(lattice))
    assert tree.sites == tuple(lattice.sites)

    star = qtn.TensorNetwork(
        [
            qtn.rand_tensor([3, 2], ["hub", name], seed=k)
            for k, name in enumerate("abcd")
        ]
    )
    check_tree(tree_from_tn(star), dense(star, "abcd"))

    tn = rough_tree([2] * 6, dtype="float32")
    check_tree(tree_from_tn(tn.isel({"k2": 1})), dense(tn)[:, :, 1], 1e-5)
    gated = tn.gate(np.diag([1, 1j]), 0)
    check_tree(tree_from_tn(gated), dense(gated), 1e-5)
    check_tree(tree_from_tn(qtn.Tensor(np.eye(2, dtype=int), "ab")), np.eye(2))


def test_absorbing_many_tensors_does_not_underflow():
    plus = qtn.MPS_product_state([np.full(2, 0.5, "float32")] * 403)
    tree = tree_from_tn(plus.isel({f"k{site}": 0 for site in range(3, 403)}))
    assert np.log2(dense(tree).real) == pytest.approx(np.full((2, 2, 2), -403))


@pytest.mark.parametrize(
    ("network", "message"),
    [
        (qtn.MPS_rand_state(4, 2, cyclic=True), "has a loop"),
        (qtn.MPO_identity(3), "is an operator"),
        (qtn.MPS_rand_state(4, 2).select("I1"), "are not sites"),
        (qtn.TensorNetwork(), "no open index"),
    ],
)
def test_what_is_not_a_tree_is_refused(network, message):
    with pytest.raises(ValueError, match=message):
        tree_from_tn(network)


@seeded
@given(
    st.lists(st.integers(1, 3), min_size=1, max_size=8),
    st.sampled_from(["auto", "sites", "reversed"]),
    st.sampled_from([0.0, 40.0]),
    st.integers(0, 1000),
)
def test_a_chain_is_the_same_vector_in_its_stated_order(sizes, order, exponent, seed):
    tn = rough_tree(sizes, seed=seed)
    tn.exponent = exponent
    vector = dense(tn)
    mps = tree_to_mps(tn, order=tn.sites[::-1] if order == "reversed" else order)
    assert isinstance(mps, qtn.MatrixProductState)
    assert_same_vector(dense(mps), vector.transpose(mps.site_order))
    assert_same_vector(mps.to_dense().ravel(), vector.ravel())
    check_tree(tree_from_tn(mps), vector)
    squared = np.vdot(vector, vector)
    products = [mps.H @ tn, tn.H @ mps, mps.H @ mps, mps.overlap(tn), tn.overlap(mps)]
    assert products == pytest.approx([squared] * 5)


def test_the_order_follows_the_tree():
    order = np.random.default_rng(0).permutation(60).tolist()
    mps = tree_to_mps(rough_tree([2] * 60, 3, structure=order), order="auto")
    assert mps.max_bond() == 3
    assert mps.reordered
    assert tree_to_mps(rough_tree([2] * 64, 2, seed=1), order="auto").max_bond() <= 8


def test_quimb_works_on_a_reordered_chain():
    tn = rough_tree([2] * 8, sites=list("abcdefgh")).normalize()
    mps = tree_to_mps(tn, order="auto")
    up = np.diag([1.0, 0.0])
    for position, site in enumerate(mps.site_order):
        expected = np.linalg.norm(dense(tn).take(0, tn.sites.index(site))) ** 2
        assert mps.local_expectation_canonical(up, position) == pytest.approx(expected)
    assert_same_vector((mps + mps).to_dense(), 2 * tn.to_dense())


def test_truncation_and_limits():
    tn = rough_tree([2] * 10, 4).normalize()
    exact = tree_to_mps(tn)
    mps = tree_to_mps(tn, max_bond=3)
    exact.compress(max_bond=3)
    assert mps.max_bond() == 3
    assert abs(mps.overlap(tn)) > 0.95 * abs(exact.overlap(tn)) / abs(exact.norm())
    with pytest.raises(ValueError, match=r"max_bond.*tree's order"):
        tree_to_mps(rough_tree([40] * 4, 2, structure="chain"), order=[0, 2, 1, 3])
    with pytest.raises(ValueError, match="may need bonds of"):
        tree_to_mps(rough_tree([2] * 1024, 8, structure="balanced"), order="auto")
    with pytest.raises(ValueError, match="each of the tree's sites once"):
        tree_to_mps(tn, order=[0, 1])


def test_a_deep_chain_converts_in_single_precision():
    tn = rough_tree([2] * 1500, 2, structure="chain", dtype="float32")
    back = type(tn).from_tn(tn.to_mps())
    assert back.max_bond() == 2
    assert back.norm(strip_exponent=True) == pytest.approx(tn.norm(strip_exponent=True))


@pytest.mark.parametrize(
    ("n", "bond", "dtype"),
    [
        (1, 1, "complex128"),
        (2, 1, "float64"),
        (3, 1, "complex64"),
        (6, 1, "complex128"),
        (9, 3, "float32"),
        (11, 5, "complex128"),
    ],
)
def test_the_circuit_prepares_the_state(n, bond, dtype):
    tn = rough_tree([2] * n, bond, dtype=dtype, seed=n)
    circuit = tree_to_circuit(tn)
    vector = dense(tn).ravel()
    prepared = np.asarray(circuit.to_dense(optimize="greedy")).ravel()
    assert np.vdot(prepared, vector) / np.linalg.norm(vector) == pytest.approx(
        1, abs=1e-9
    )
    for gate in circuit.gates:
        matrix = gate.array.reshape(2 ** len(gate.qubits), -1)
        assert np.allclose(matrix.conj().T @ matrix, np.eye(len(matrix)))
        assert len(gate.qubits) <= 2 * max(np.ceil(np.log2(bond)), 1)


def test_a_circuit_needs_qubits():
    with pytest.raises(ValueError, match="two-state sites, but 1 has 3"):
        tree_to_circuit(rough_tree([2, 3, 2]))
