import numpy as np
import pandas as pd
import pytest
from enumeration import dense_table, summed_to
from numpy.testing import assert_allclose

import quimb_att as att


def sides(tn):
    return {side for cut in tn.bipartitions().values() for side in cut}


@pytest.mark.parametrize("structure", ["mutual_info", "random", "chain", "balanced"])
@pytest.mark.parametrize("n", [1, 2, 3, 4, 7])
def test_a_start_is_the_product_of_marginals(structure, n):
    sizes = [2, 3, 4, 2, 2, 3, 2][:n]
    data = np.random.default_rng(0).binomial(np.array(sizes) - 1, 0.4, (2000, n))
    tn = att.BornTree.from_data(data, structure=structure, seed=0)
    assert tn.num_tensors == max(n - 2, 1)
    assert {t.ndim for t in tn} == {min(n, 3)}
    assert tn.norm() == pytest.approx(1)
    table, product = dense_table(tn), np.ones(())
    for site in range(n):
        marginal = summed_to(table, [site])
        assert_allclose(marginal, np.bincount(data[:, site]) / 2000, atol=1e-3)
        product = np.multiply.outer(product, marginal)
    assert_allclose(table, product, atol=1e-12)


def test_fixed_shapes():
    def shape(structure, n=8):
        return sides(att.BornTree.rand(n, 2, structure=structure, seed=0))

    assert {frozenset(range(k)) for k in range(2, 7)} <= shape("chain")
    assert {frozenset(s) for s in ([0, 1], [2, 3], [4, 5], [0, 1, 2, 3])} <= shape(
        "balanced"
    )
    assert {frozenset(s) for s in ([0, 7], [1, 5], [1, 5, 2])} <= shape(
        ((0, 7), (1, 5, 2), [3, (4, 6)])
    )
    quarters = {frozenset([at, at + 1, at + 4, at + 5]) for at in (0, 2, 8, 10)}
    assert quarters <= shape(att.image_structure(4, 4), 16)
    snake = att.image_structure(3, 3, "snake")
    assert snake == (0, 1, 2, 5, 4, 3, 6, 7, 8)
    assert frozenset([0, 1, 2, 5]) in shape(snake, 9)


def test_clustering_finds_groups_of_any_number_of_states():
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.arange(20) % 4)
    sizes = np.array([2, 3, 6, 2])[groups]
    hidden = rng.integers([2, 3, 6, 2], size=(2000, 4))[:, groups]
    data = np.where(
        rng.random(hidden.shape) < 0.4, rng.integers(sizes, size=hidden.shape), hidden
    )
    found = sides(
        att.BornTree.from_data(np.where(rng.random(data.shape) < 0.1, np.nan, data))
    )
    assert {frozenset(np.flatnonzero(groups == g).tolist()) for g in range(4)} <= found


def test_constant_columns_make_a_shallow_tree():
    tn = att.BornTree.from_data(np.zeros((50, 256), int))
    assert max(att.centre_distances(tn).values()) <= 12


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"structure": "ring"}, "Unknown structure"),
        ({"structure": "mutual_info"}, "needs data"),
        ({"structure": ((0, 1), (2, 2))}, "twice"),
        ({"structure": ((0, 1), 2)}, r"leaves out the sites \[3\]"),
        ({"structure": ((0, 1), (2, 9))}, "not a site"),
        ({"structure": ({0, 1}, (2, 3))}, "no order"),
        ({"dtype": "int32"}, "dtype"),
        ({"phys_dim": [2, 2]}, "2 entries for 4 sites"),
        ({"bond_dim": 0}, "at least 1"),
        ({"bond_dim": 10**5}, "limit"),
        ({"n": 5000, "bond_dim": 512}, "GB"),
    ],
)
def test_bad_requests(options, words):
    with pytest.raises(ValueError, match=words):
        att.BornTree.rand(**{"n": 4, "bond_dim": 2, **options})


def test_slices_of_a_frames_columns_are_groups():
    frame = pd.DataFrame(np.eye(4, dtype=int), columns=list("abcd"))
    tn = att.BornTree.from_data(
        frame, structure=[frame.columns[::2], frame.columns[1::2]]
    )
    assert sides(tn) == {frozenset("ac"), frozenset("bd")}
