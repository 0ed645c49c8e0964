"""The synthetic data follows its stated law."""

import itertools

import networkx as nx
import numpy as np
import pytest
from scipy import stats

from quimb_att import datasets


def test_patterns_are_distinct_and_zero_in_the_middle():
    patterns = datasets.random_patterns(seed=0)
    assert patterns.shape == (10, 128)
    assert not patterns[:, 32:96].any()
    assert 0.4 < patterns[:, 96:].mean() < 0.6
    assert len(np.unique(datasets.random_patterns(16, 5, 2, seed=0), axis=0)) == 16


@pytest.mark.parametrize(
    ("kind", "most_causes", "most_effects"),
    [("chain", 1, 1), ("branching", 1, 2), ("collision", 2, 1)],
)
def test_networks_follow_their_arrows(kind, most_causes, most_effects):
    data, arrows = datasets.bayesian_network(kind, 20_000, r=0.7, seed=0)
    graph = nx.DiGraph(arrows)
    assert nx.is_tree(graph)
    assert sorted(graph) == list(range(data.shape[1]))
    assert max(dict(graph.in_degree).values()) == most_causes
    assert max(dict(graph.out_degree).values()) == most_effects
    for variable in graph:
        causes = list(graph.predecessors(variable))
        agrees = np.bitwise_xor.reduce(data[:, causes], axis=1) == data[:, variable]
        assert agrees.mean() == pytest.approx(0.7 if causes else 0.5, abs=0.015)


@pytest.mark.parametrize(("n", "coupling"), [(2, 0.3), (5, -0.6), (6, 0.5), (4, 0)])
def test_the_ring_is_the_boltzmann_distribution(n, coupling):
    states = np.array(list(itertools.product([-1, 1], repeat=n)))
    weights = np.exp(
        [coupling * sum(s[i - 1] * s[i] for i in range(n)) for s in states]
    )
    p = weights / weights.sum()
    np.testing.assert_allclose(
        datasets.ising_ring_log_prob(states, coupling), np.log(p)
    )
    spins = datasets.ising_ring(n, 50_000, coupling, seed=0)
    counts = np.bincount((spins > 0) @ 2 ** np.arange(n)[::-1], minlength=2**n)
    assert stats.chisquare(counts, p * len(spins)).pvalue > 0.001


@pytest.mark.parametrize(
    ("function", "args", "message"),
    [
        (datasets.random_patterns, (5, 2, 1), "distinct"),
        (datasets.random_patterns, (5, 10, 6), "n_bits"),
        (datasets.bayesian_network, ("ring", 5), "kind"),
        (datasets.bayesian_network, ("chain", 5, 1.5), "probability"),
        (datasets.ising_ring, (4, 0), "n_rows"),
        (datasets.ising_ring_log_prob, ([[0, 1]],), "-1 or"),
    ],
)
def test_bad_arguments(function, args, message):
    with pytest.raises(ValueError, match=message):
        function(*args)
