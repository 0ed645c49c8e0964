"""Each row of the table in docs/quimb.md, against dense vectors."""

import itertools
from operator import is_not

import jax
import numpy as np
import pytest
import quimb.tensor as qtn
import torch
from dense_trees import (
    assert_same_vector,
    assert_tags_follow_sites,
    dense,
    on_backend,
    rough_tree,
    schmidt_values,
)
from quimb.tensor import belief_propagation as bp

import quimb_att as att
from quimb_att.interop.convert import tree_from_tn
from quimb_att.interop.export import bipartitions
from quimb_att.tree.network import NotATreeError, read_layout
from quimb_att.tree.random import gaussian

SIZES = [2, 3, 2, 2, 2, 2, 2, 2]
STRUCTURE = (((0, 1), 2), ((3, 4), (5, (6, 7))))
# One site; one tensor; neighbours; far apart; three, in no order.
PLACES = [(1,), (1, 0), (1, 2), (7, 1), (6, 0, 3)]


def awkward_tree(seed=0, structure=STRUCTURE):
    """With an exponent, and isometry flags that are no longer true."""
    tn = rough_tree(SIZES, structure=structure, seed=seed).canonize_around_("T0")
    rng = np.random.default_rng(seed)
    tn.apply_to_arrays(lambda a: a + 0.3 * gaussian(a.shape, a.dtype, rng))
    tn.exponent = 0.3
    return tn


@pytest.fixture
def tn():
    return awkward_tree()


def operator(where):
    size = np.prod([SIZES[site] for site in where])
    return gaussian((size, size), complex, np.random.default_rng(1))


def applied(gate, vector, where):
    moved = np.moveaxis(vector, where, range(len(where)))
    moved = (gate @ moved.reshape(len(gate), -1)).reshape(moved.shape)
    return np.moveaxis(moved, range(len(where)), where)


def simple_gauges(tn):
    gauges = {}
    tn.gauge_all_simple_(100, 1e-12, gauges=gauges)
    return gauges


def test_vector_algebra(tn):
    other = awkward_tree(1, "chain")
    a, b = dense(tn), dense(other)
    norm = np.linalg.norm(a)
    assert_same_vector(tn.to_dense(), a.reshape(-1, 1))
    assert_same_vector(tn.isel({"k1": 2}).to_dense(), a[:, 2].reshape(-1, 1))
    assert_same_vector(dense(-(2j * tn.conj()) / 3), -2j * a.conj() / 3)
    assert tn.norm() == pytest.approx(norm)
    assert tn.norm(squared=True, optimize="greedy") == pytest.approx(norm**2)
    assert tn.overlap(other) == pytest.approx(np.vdot(b, a))
    assert other.H @ tn == pytest.approx(np.vdot(b, a))
    assert tn.distance(other) == pytest.approx(np.linalg.norm(a - b))
    assert_same_vector(
        dense(tn.split(["k0", "k3"], cutoff=0, method="svd"), tn.site_inds), a
    )
    matrix = tn.aslinearoperator(tn.site_inds[:2], tn.site_inds[2:])
    assert_same_vector(matrix @ np.ones(64), a.reshape(6, 64).sum(axis=1))


@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_the_norm_of_a_big_tree_in_single_precision(backend):
    tn = rough_tree([2] * 200, 4, dtype="float32").normalize()
    tn.multiply_each_(10.0)
    mantissa, exponent = on_backend(tn, backend).norm(strip_exponent=True)
    assert np.log10(float(mantissa)) + float(exponent) == pytest.approx(198, abs=1e-2)
    assert tn.norm() == pytest.approx(1e198, rel=1e-3)
    assert float(on_backend(tn, backend).normalize().norm()) == pytest.approx(
        1, abs=1e-3
    )


@pytest.mark.parametrize("structure", [STRUCTURE, "chain", "random"])
def test_sums(tn, structure):
    other = awkward_tree(1, structure)
    a, b, cuts = dense(tn), dense(other), bipartitions(tn)
    assert_same_vector(dense(tn + other), a + b)
    assert_same_vector(dense(tn - other), a - b)
    assert (tn - tn).norm() < 1e-12 * tn.norm()
    total = tn
    total += total
    total -= other
    assert total is tn
    assert_same_vector(dense(tn), 2 * a - b)
    assert bipartitions(tn) == cuts


def test_a_sum_of_very_unlike_trees_is_refused():
    tn, other = (rough_tree([2] * 40, 8, seed=seed) for seed in (0, 1))
    with pytest.raises(ValueError, match="differ too much in structure"):
        tn + other


@pytest.mark.parametrize("n", [1, 2, 3, 6])
def test_a_sum_with_an_mps(n):
    tn, mps = (
        rough_tree([2] * n, dtype="float64"),
        qtn.MPS_rand_state(n, 2, dtype=complex),
    )
    assert_same_vector(dense(tn + mps), dense(tn) + dense(mps))
    with pytest.raises(ValueError, match="same sites"):
        tn += qtn.MPS_rand_state(n + 1, 2)
    with pytest.raises(ValueError, match="2 states in one tree and 3"):
        tn += qtn.MPS_rand_state(n, 2, phys_dim=3)


@pytest.mark.parametrize(
    "method",
    """balance_bonds canonize compress compress_all compress_all_1d compress_all_simple
    compress_all_tree copy equalize_norms flatten fuse_multibonds gauge_all
    gauge_all_canonize gauge_all_random gauge_all_simple
    squeeze""".split(),  # noqa: SIM905
)
def test_regauging_keeps_the_vector_and_the_tree(tn, method):
    result = getattr(tn.copy(), method)()
    assert_same_vector(dense(result), dense(tn), 1e-6)
    assert type(result) is type(tn)
    assert bipartitions(result) == bipartitions(tn)


@pytest.mark.parametrize(
    "method", ["rank_simplify", "full_simplify", "to_site_network"]
)
def test_reshaping_keeps_the_vector_and_has_a_way_back(tn, method):
    assert_same_vector(dense(tree_from_tn(getattr(tn, method)())), dense(tn))


def test_expanded_bonds_keep_the_vector(tn):
    wider = tn.expand_bond_dimension(6)
    assert_same_vector(dense(wider), dense(tn))
    assert (wider.max_bond(), wider.compress().max_bond()) == (6, 3)


@pytest.mark.parametrize("method", ["canonize_", "canonize_around_"])
def test_the_centre_moves(tn, method):
    vector = dense(tn)
    for where in (7, "T2", "I0"):
        getattr(tn, method)(where)
        assert_same_vector(dense(tn), vector)
        centre = tn[where] * 10**tn.exponent
        for bond, (side, _) in bipartitions(tn).items():
            if bond in centre.inds:
                values = centre.singular_values([bond])
                assert np.allclose(
                    values, schmidt_values(vector, list(side))[: len(values)]
                )


@pytest.mark.parametrize("method", ["compress", "compress_all_tree"])
def test_compression_is_within_the_schmidt_bound(tn, method):
    vector = dense(tn) / tn.norm()
    result = getattr(tn.copy(), method)(max_bond=2)
    sides = [list(side) for side, _ in bipartitions(tn).values()]
    lost = sum((schmidt_values(vector, side)[2:] ** 2).sum() for side in sides)
    assert {result.ind_size(bond) for bond in result.inner_inds()} == {2}
    assert 1 - abs(np.vdot(vector, dense(result)) / result.norm()) ** 2 <= lost


@pytest.mark.parametrize("where", PLACES)
def test_gates(tn, where):
    gate, vector = operator(where), dense(tn)
    expected = applied(gate, vector, where)
    for contract in (False, True):
        assert_same_vector(dense(tn.gate(gate, where, contract=contract)), expected)
    for options, matrix in [
        ({}, gate),
        ({"max_bond": 100}, gate),
        ({"dagger": True}, gate.conj().T),
        ({"transpose": True}, gate.T),
    ]:
        gated = tn.gate(gate, where, contract="split", **options)
        assert_same_vector(dense(gated), applied(matrix, vector, where))
        assert bipartitions(gated) == bipartitions(tn)
        assert_tags_follow_sites(gated)
    assert tn.gate(gate, where, contract="split", max_bond=3).max_bond() == 3
    if len(where) < 3:
        gauges = simple_gauges(tn)
        tn.gate_simple_(gate, where, gauges, renorm=False)
        tn.gauge_simple_insert(gauges)
        assert_same_vector(dense(tn), expected, 1e-6)


def test_a_loop_is_reported_with_the_way_back(tn):
    looped = tn.gate(operator((0, 7)), (0, 7))
    with pytest.raises(NotATreeError, match="contract='split'"):
        read_layout(looped)
    with pytest.raises(ValueError, match="has a loop"):
        tree_from_tn(looped)
    guess = tn.expand_bond_dimension(12, rand_strength=0.1)
    fitted = guess.fit(looped, method="tree", contract_optimize="greedy")
    assert_same_vector(dense(fitted), dense(looped), 1e-6)
    with pytest.raises(ValueError, match="distinct sites"):
        tn.gate_(np.eye(4), (0, 99), contract="split")


def test_fitting_by_least_squares(tn):
    guess = tn.copy()
    guess["T1"].modify(apply=lambda array: array + 0.1)
    guess.exponent = -0.2
    fitted = guess.fit(tn, method="als", tol=1e-14, contract_optimize="greedy")
    assert_same_vector(dense(fitted), dense(tn), 1e-5)


def test_operators_and_circuits():
    tn = rough_tree([2] * 6).normalize()
    vector = dense(tn)
    hamiltonian = qtn.MPO_ham_heis(6)
    expected = np.asarray(hamiltonian.to_dense()) @ vector.ravel()
    assert_same_vector(dense(tn.gate_with_op_lazy(hamiltonian)).ravel(), expected)
    circuit = qtn.Circuit(psi0=tn)
    circuit.cx(4, 1)
    expected = applied(np.eye(4)[[0, 1, 3, 2]], vector, (4, 1))
    assert_same_vector(
        np.asarray(circuit.to_dense(optimize="greedy")), expected.reshape(-1, 1)
    )


@pytest.mark.parametrize("where", PLACES)
def test_density_matrices_and_expectations(tn, where):
    gate, vector = operator(where), dense(tn)
    matrix = np.moveaxis(vector, where, range(len(where))).reshape(len(gate), -1)
    rho = matrix @ matrix.conj().T
    norm, value, fast = rho.trace(), (gate @ rho).trace(), {"optimize": "greedy"}
    for method in (tn.partial_trace_exact, tn.partial_trace_cluster):
        assert_same_vector(method(where, normalized=False, **fast), rho)
    for method in (
        tn.compute_local_expectation_exact,
        tn.compute_local_expectation_cluster,
    ):
        assert method({where: gate}, **fast) == pytest.approx(value / norm)
    with pytest.warns(UserWarning, match="not a compressed one"):
        assert tn.local_expectation(gate, where, 100, "greedy") == pytest.approx(
            value / norm
        )
    gauges = simple_gauges(tn)
    gauged = tn.local_expectation_cluster(gate, where, gauges=gauges, **fast)
    assert gauged == pytest.approx(value / norm)


def test_belief_propagation(tn):
    squared = np.linalg.norm(dense(tn)) ** 2
    tags = [f"T{node}" for node in range(tn.num_tensors)]
    fast = {"optimize": "greedy"}
    assert bp.contract_d2bp(tn, **fast) == pytest.approx(squared, rel=1e-5)
    assert bp.contract_l2bp(tn, site_tags=tags, **fast) == pytest.approx(
        squared, rel=1e-5
    )
    assert bp.contract_l2bp(tn.to_site_network(), **fast) == pytest.approx(
        squared, rel=1e-5
    )


@pytest.mark.parametrize(("n", "seed"), list(itertools.product([1, 2, 3, 11], [0, 1])))
def test_the_site_network_has_one_tensor_a_site(n, seed):
    tn = rough_tree([2] * n, seed=seed)
    network = tn.to_site_network()
    assert_same_vector(dense(network), dense(tn))
    assert_tags_follow_sites(network)
    assert network.num_tensors == n == len(list(network.gen_bond_coos())) + 1
    assert all(network.ind_size(bond) <= 6 for bond in network.inner_inds())


@pytest.mark.parametrize(
    "method",
    """compute_local_expectation_gloop_expand compute_local_expectation_sloop_expand
    gate_fit_local_ gen_bond_coos get_path_between_sites get_site_neighbor_map
    local_expectation_gloop_expand local_expectation_sloop_expand norm_gloop_expand
    normalize_simple sample_configuration_cluster""".split(),  # noqa: SIM905
)
def test_site_based_methods_refuse_with_the_reason(tn, method):
    assert hasattr(qtn.TensorNetworkGenVector, method)
    with pytest.raises(
        NotImplementedError, match=r"one site a tensor.*to_site_network"
    ):
        getattr(tn, method)()


def test_pack_and_unpack(tn):
    params, skeleton = qtn.pack(tn)
    assert np.array_equal(dense(qtn.unpack(params, skeleton)), dense(tn))
    assert len({skeleton, qtn.pack(tn)[1], qtn.pack(awkward_tree(1, "chain"))[1]}) == 2
    assert tn != tn.copy()


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("compress", {"max_bond": 2}),
        ("canonize", {"where": 3}),
        ("normalize", {}),
        ("gate", {"G": np.diag([1, 2]), "where": 3, "contract": True}),
        (
            "gate",
            {"G": np.diag([1, 2, 3, 4]), "where": (0, 5), "contract": "swap+split"},
        ),
        ("compress_all", {"max_bond": 2}),
        ("gauge_all_canonize", {}),
    ],
)
def test_a_method_works_in_place_just_if_it_does_on_an_mps(method, options):
    mps = 3 * qtn.MPS_rand_state(6, 4, seed=0)
    tree, changed = att.BornTree.from_tn(mps), []
    for network in (mps, tree):
        arrays = network.arrays
        getattr(network, method)(**options)
        changed.append(any(map(is_not, arrays, network.arrays, strict=False)))
    assert changed[0] == changed[1]
    if method != "compress":
        assert_same_vector(dense(tree), dense(mps))


def test_compression_can_be_the_projection_that_it_is_on_an_mps():
    tn = rough_tree([3] * 4)
    vector, small = dense(tn), tn.compress(max_bond=2, renorm=False, inplace=False)
    assert np.vdot(vector, dense(small)) == pytest.approx(small.norm() ** 2)
    assert small.norm() < 0.99 * tn.norm() and tn.max_bond() == 3
    assert tn.compress(max_bond=2).norm() == pytest.approx(np.linalg.norm(vector))


ZZ = np.diag([1.0, -1.0, -1.0, 1.0])
TORCH_ZZ = torch.tensor(ZZ)


def energy(tn):
    return tn.local_expectation_cluster(
        TORCH_ZZ, (0, 5), normalized=False, optimize="greedy"
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda tn: tn,
        lambda tn: tn.normalize(),
        lambda tn: tn.canonize(3),
        lambda tn: tn.compress(max_bond=1, renorm=False),
        lambda tn: tn + on_backend(rough_tree([2] * 6, 1, dtype="float64"), "torch"),
        lambda tn: tn.gate(ZZ + np.tri(4), (1, 4), contract="split"),
        lambda tn: att.BornTree.from_tn(tn.to_mps()),
        lambda tn: att.BornTree.from_tn(tn.to_site_network()),
    ],
)
def test_torch_gradients_pass_through_vector_algebra(change):
    start = rough_tree([2] * 6, 2, dtype="float64")
    rng = np.random.default_rng(0)
    steps = [rng.normal(size=array.shape) for array in start.arrays]

    def at(distance):
        tn = on_backend(start, "torch")
        for tensor, step in zip(tn, steps, strict=True):
            tensor.modify(data=tensor.data + distance * torch.tensor(step))
        return energy(change(tn))

    distance = torch.zeros((), dtype=torch.float64, requires_grad=True)
    at(distance).backward()
    numeric = float(at(1e-6) - at(-1e-6)) / 2e-6
    assert float(distance.grad) == pytest.approx(numeric, rel=1e-4)


def test_jax_differentiates_an_expectation():
    tn = rough_tree([2] * 6, 2, dtype="float32")

    def value(scale):
        scaled = on_backend(tn, "jax")
        scaled.tensors[0].modify(apply=lambda array: scale * array)
        return scaled.local_expectation_cluster(
            ZZ, (0, 5), normalized=False, optimize="greedy"
        )

    assert jax.grad(value)(1.0) == pytest.approx(2 * float(value(1.0)), rel=1e-4)
