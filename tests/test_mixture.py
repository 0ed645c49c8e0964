import pickle

import numpy as np
import pytest
from known_structure import checksum
from numpy.testing import assert_allclose, assert_array_equal

import quimb_att as att
from quimb_att.training.driver import mixture_weights


@pytest.fixture(scope="module")
def data():
    """Rows whose loops no single tree follows: products of a few hidden causes."""
    rng = np.random.default_rng(0)
    fields = rng.normal(size=(3000, 5)) @ rng.normal(size=(5, 16))
    return (fields + rng.logistic(size=fields.shape) > 0).astype(int)


@pytest.fixture(scope="module")
def mixture(data):
    start = att.BornMixture.from_data(data[:1000], n_trees=4, max_bond=2, seed=0)
    return start.optimize(data[:1000], seed=0)


def test_a_mixture_beats_each_of_its_different_trees(mixture, data):
    assert len({tree.to_newick() for tree in mixture.trees}) > 1
    best = min(tree.nll(data[1000:]) for tree in mixture.trees)
    assert mixture.nll(data[1000:]) < best
    assert mixture.weights.sum() == pytest.approx(1) and np.ptp(mixture.weights) > 0


def test_weights_are_recovered():
    tables = np.array([[0.8, 0.1, 0.1], [0.1, 0.6, 0.3]])
    assert_allclose(
        mixture_weights(np.log(tables), 1e6 * ([0.25, 0.75] @ tables), np.ones(2)),
        [0.25, 0.75],
        atol=1e-3,
    )


def test_a_useless_tree_gets_no_weight():
    logs = np.log([[0.5, 0.5], [0.01, 0.01]])
    assert mixture_weights(logs, np.array([20.0, 20.0]), np.ones(2))[1] < 1e-6


def test_a_level_shares_out_rows_that_one_small_tree_cannot_hold():
    rng = np.random.default_rng(0)
    words = rng.integers(2, size=(2, 12))
    rows = words[rng.integers(2, size=3000)] ^ (rng.random((3000, 12)) < 0.05)
    trees = [att.BornTree.from_data(rows, max_bond=1, seed=0) for _ in range(2)]
    mixture = att.BornMixture(trees, levels=[2])
    entropy = np.log(2) - 12 * (0.05 * np.log(0.05) + 0.95 * np.log(0.95))
    # A second call keeps each tree to its own rows.
    for _ in range(2):
        assert mixture.optimize(rows, seed=0).nll(rows) < entropy + 0.1


def test_every_tree_learns_a_parity_that_the_first_has_found():
    rows = checksum(2000, np.random.default_rng(0))
    mixture = att.BornMixture.from_data(rows, n_trees=5, seed=0).optimize(rows, seed=0)
    assert (mixture.sample(2000, seed=0).sum(1) % 2 == 0).mean() > 0.98


def test_it_saves_whole(mixture, data, tmp_path):
    mixture.save(tmp_path / "model")
    for other in (
        att.load(tmp_path / "model"),
        pickle.loads(pickle.dumps(mixture)),
        mixture.copy(),
    ):
        assert_array_equal(other.log_prob(data), mixture.log_prob(data))
        assert other.trees[1].history == mixture.trees[1].history
        assert other.levels == mixture.levels == (1, 1, 2)


def test_bad_mixtures_are_refused():
    a, b = att.BornTree.rand(4, 2), att.BornTree.rand(5, 2)
    for trees, weights, words in (
        ([], None, "one or more"),
        ([a, b], None, "same columns"),
        ([a], [-1], "positive"),
    ):
        with pytest.raises(ValueError, match=words):
            att.BornMixture(trees, weights)
    with pytest.raises(ValueError, match="add up"):
        att.BornMixture([a], levels=[2])
