"""Factor graphs and Boltzmann machines, against enumeration and pgmpy."""

import itertools
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax

from quimb_att.gtn import RBM, FactorGraph

with warnings.catch_warnings():
    # pgmpy warns of its own deprecations on import.
    warnings.simplefilter("ignore")
    from pgmpy import models
    from pgmpy.factors.discrete import DiscreteFactor, TabularCPD
    from pgmpy.inference import VariableElimination

SIZES = {"a": 2, "b": 3, "c": 2, "d": 3, "e": 2}
scopes = st.lists(st.sampled_from("abcde"), min_size=1, max_size=3, unique=True)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.lists(scopes, min_size=1, max_size=8), st.sets(st.sampled_from("cde")))
def test_queries_equal_enumeration(scopes, hidden):
    rng = np.random.default_rng(0)
    factors = [(s, rng.random([SIZES[name] for name in s])) for s in scopes]
    states = {name: range(size) for name, size in SIZES.items()}
    graph = FactorGraph(factors, hidden=hidden, states=states)
    joint = np.ones(list(SIZES.values()))
    for index in np.ndindex(joint.shape):
        for names, table in factors:
            joint[index] *= table[tuple(index["abcde".index(name)] for name in names)]

    assert graph.partition() == pytest.approx(joint.sum())
    assert graph.evidence({"b": 2}) == pytest.approx(joint[:, 2].sum() / joint.sum())
    np.testing.assert_allclose(
        graph.marginal(["d", "a"], given={"b": 2}),
        joint[:, 2].sum(axis=(1, 3)).T / joint[:, 2].sum(),
    )
    np.testing.assert_allclose(graph.marginal("b", given={"b": 2}), [0, 0, 1])
    everything = dict.fromkeys(SIZES, 1)
    assert graph.partition(given=everything) == pytest.approx(joint[1, 1, 1, 1, 1])

    visible = np.einsum(f"abcde->{''.join(graph.visible)}", joint)
    ordinary = graph.network(copy_tensors=True)
    assert set(ordinary.outer_inds()) == set(graph.visible)
    assert max(map(len, ordinary.ind_map.values())) <= 2
    for tn in (graph.network(), ordinary):
        np.testing.assert_allclose(
            tn.contract(all, output_inds=graph.visible).data, visible
        )


def test_a_partition_function_beyond_floats():
    coupling = np.exp(20 * np.array([[1, -1], [-1, 1]]))
    chain = FactorGraph([((i, i + 1), coupling) for i in range(60)], optimize="greedy")
    assert chain.log_partition() == pytest.approx(np.log(2) + 60 * 20)
    np.testing.assert_allclose(chain.marginal(30), [0.5, 0.5])


def asia():
    """The chest clinic of Lauritzen and Spiegelhalter (1988)."""
    chances = {
        "asia": ([], [0.01]),
        "smoke": ([], [0.5]),
        "tub": (["asia"], [0.05, 0.01]),
        "lung": (["smoke"], [0.1, 0.01]),
        "bronc": (["smoke"], [0.6, 0.3]),
        "either": (["lung", "tub"], [1, 1, 1, 0]),
        "xray": (["either"], [0.98, 0.05]),
        "dysp": (["bronc", "either"], [0.9, 0.8, 0.7, 0.1]),
    }
    model = models.DiscreteBayesianNetwork(
        [(parent, name) for name, (parents, _) in chances.items() for parent in parents]
    )
    for name, (parents, yes) in chances.items():
        states = {variable: ["yes", "no"] for variable in [name, *parents]}
        table = [yes, 1 - np.array(yes)]
        model.add_cpds(TabularCPD(name, 2, table, parents, [2] * len(parents), states))
    return model


def alarm_sized():
    """Random tables on 37 variables, with two to four states and many loops."""
    rng = np.random.default_rng(0)
    sizes = rng.integers(2, 5, 37).tolist()
    model = models.DiscreteBayesianNetwork()
    for i, size in enumerate(sizes):
        parents = rng.permutation(range(max(i - 5, 0), i))[: 1 + i % 2].tolist()
        cards, names = [sizes[j] for j in parents], [f"n{j}" for j in parents]
        model.add_node(f"n{i}")
        model.add_edges_from((name, f"n{i}") for name in names)
        table = rng.dirichlet(np.ones(size), int(np.prod(cards))).T
        model.add_cpds(TabularCPD(f"n{i}", size, table, names, cards))
    return model


@pytest.mark.parametrize(
    ("build", "evidence"),
    [
        (asia, {}),
        (asia, {"xray": "yes", "smoke": "no"}),
        (alarm_sized, {"n36": 1, "n20": 0}),
    ],
)
def test_marginals_equal_pgmpys(build, evidence):
    model = build()
    peer = VariableElimination(model)
    found = FactorGraph.from_pgmpy(model, optimize="greedy").marginals(given=evidence)
    for name in set(model) - set(evidence):
        expected = peer.query([name], evidence, show_progress=False).values
        np.testing.assert_allclose(found[name], expected, atol=1e-12)


def test_markov_networks_match_states_by_name():
    model = models.DiscreteMarkovNetwork([("a", "b")])
    states = {"a": ["x", "y"], "b": ["u", "v"]}
    model.add_factors(
        DiscreteFactor(["a", "b"], [2, 2], [1, 2, 3, 4], states),
        DiscreteFactor(["b"], [2], [10, 1], {"b": ["v", "u"]}),
    )
    assert FactorGraph.from_pgmpy(model).partition() == pytest.approx(4 + 60)


def test_a_dynamic_network_has_one_index_a_variable():
    start, step = np.array([0.9, 0.1]), np.array([[0.8, 0.3], [0.2, 0.7]])
    seen = np.array([[0.6, 0.1], [0.4, 0.9]])
    model = models.DynamicBayesianNetwork([(("z", 0), ("z", 1)), (("z", 0), ("x", 0))])
    model.add_cpds(
        TabularCPD(("z", 1), 2, step, [("z", 0)], [2]),
        TabularCPD(("x", 0), 2, seen, [("z", 0)], [2]),
    )
    with pytest.raises(ValueError, match=r"\('z', 0\)\] have no CPD"):
        FactorGraph.from_pgmpy(model)
    model.add_cpds(TabularCPD(("z", 0), 2, start[:, None]))
    # This names the second slice's variables by nodes, and not by tuples.
    model.initialize_initial_state()
    graph = FactorGraph.from_pgmpy(model)
    assert len(graph.network().ind_map) == 4
    np.testing.assert_allclose(graph.marginal(("x", 1)), seen @ step @ start)
    posterior = seen[1] * (step @ start)
    np.testing.assert_allclose(
        graph.marginal(("z", 1), given={("x", 1): 1}), posterior / posterior.sum()
    )


@pytest.mark.parametrize("copy_tensors", [False, True])
def test_names_are_matched_by_equality_and_not_by_print(copy_tensors):
    table = np.array([[1.0, 2.0], [3.0, 5.0]])
    graph = FactorGraph([([1, "1"], table), ([1.0], [1, 10]), (["1'"], [1, 1, 1])])
    joint = table * [[1], [10]]
    np.testing.assert_allclose(graph.marginal([1, "1"]), joint / joint.sum())
    assert graph.inds == {"1": "1", "1'": "1'", 1: "1''"}
    tn = graph.network(copy_tensors=copy_tensors)
    np.testing.assert_allclose(
        tn.contract(all, output_inds=["1''", "1"]).data, 3 * joint
    )


def test_rare_evidence_is_not_called_impossible():
    sensor = np.array([[1, 1e-30], [1e-30, 1]])
    factors = [(("cause", i), sensor) for i in range(40)] + [("cause", [0.25, 0.75])]
    in_order = [(0, 1), *((0, i) for i in range(39, 0, -1))]
    graph = FactorGraph(factors, optimize=in_order)
    given = {i: i // 20 for i in range(40)}
    assert graph.log_evidence(given) == pytest.approx(20 * np.log(1e-30))
    np.testing.assert_allclose(graph.marginal("cause", given=given), [0.25, 0.75])


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.lists(scopes, min_size=1, max_size=8))
def test_weights_of_any_spread_equal_enumeration(scopes):
    rng = np.random.default_rng(0)
    logs = [rng.uniform(-600, 600, [SIZES[name] for name in s]) for s in scopes]
    states = {name: range(size) for name, size in SIZES.items()}
    graph = FactorGraph(zip(scopes, map(np.exp, logs), strict=True), states=states)
    joint = np.zeros(list(SIZES.values()))
    for index in np.ndindex(joint.shape):
        for names, log in zip(scopes, logs, strict=True):
            joint[index] += log[tuple(index["abcde".index(name)] for name in names)]
    for b in range(3):
        part = joint[:, b]
        assert graph.log_partition(given={"b": b}) == pytest.approx(logsumexp(part))
        np.testing.assert_allclose(
            graph.marginal(["d", "a"], given={"b": b}),
            softmax(part).sum(axis=(1, 3)).T,
            atol=1e-12,
        )


def test_a_frames_labels_are_not_ignored():
    with pytest.raises(TypeError, match="data frame"):
        FactorGraph([(["a", "b"], pd.DataFrame(np.eye(2), columns=[1, 0]))])


def test_impossible_evidence():
    graph = FactorGraph.from_pgmpy(asia())
    assert graph.evidence({"lung": "yes", "either": "no"}) == 0
    assert FactorGraph([("a", [1, 0])]).evidence({"a": 1}) == 0
    clash = FactorGraph([("a", [1, 0]), (["a", "b"], [[0, 0], [1, 1]]), ("b", [1, 1])])
    assert clash.log_partition() == -np.inf
    with pytest.raises(ValueError, match="probability zero"):
        graph.marginal("xray", given={"lung": "yes", "either": "no"})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: FactorGraph([(["a"], [1, -1])]), "negative"),
        (lambda: FactorGraph([(["a", "b"], [1, 1])]), "one axis"),
        (lambda: FactorGraph([("a", [1, 1]), ("a", [1, 1, 1])]), "2 states"),
        (lambda: FactorGraph([("a", [1, 1])]).marginal("b"), "no variable 'b'"),
        (lambda: FactorGraph([("a", [1, 1])]).evidence({"a": 2}), "no state 2"),
        (lambda: RBM(np.ones((1, 30))).plaquette_state(), "short-range"),
        (lambda: RBM(np.ones((2, 3)), [0, 0]), "visible_bias"),
    ],
)
def test_errors_name_their_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("reach", [0, 1, 2, 5])
def test_the_boltzmann_machines_forms_equal_enumeration(reach):
    rng = np.random.default_rng(reach)
    offsets = np.arange(5) - np.arange(4)[:, None]
    weights = rng.normal(size=(4, 5)) * (np.abs(offsets) < reach)
    a, b = rng.normal(size=5), rng.normal(size=4)
    v, h = (np.array(list(itertools.product([0, 1], repeat=n))) for n in (5, 4))
    expected = np.exp(h @ weights @ v.T + v @ a + (h @ b)[:, None]).sum(axis=0)

    machine = RBM(weights, a, b)
    np.testing.assert_allclose(np.exp(machine.log_weight(v)), expected)
    for tn in (
        machine.network(),
        machine.network(copy_tensors=True),
        machine.string_bond_state(),
        machine.plaquette_state(),
    ):
        dense = tn.contract(all, output_inds=machine.visible, optimize="greedy")
        np.testing.assert_allclose(dense.data.ravel(), expected)
