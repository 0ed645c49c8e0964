import numpy as np
import pytest
from known_structure import hidden_tree, polytree, splits

import quimb_att as att

DATA, TRUTH, NESTED = hidden_tree(24, 5000, 0)


def trusted(tn, data, **options):
    support = tn.bond_support(data, seed=0, **options)
    cuts = tn.bipartitions()
    assert support.keys() == cuts.keys() and all(0 <= v <= 1 for v in support.values())
    return splits([cuts[b][0] for b in cuts if support[b] >= 0.95], tn.nsites)


@pytest.mark.parametrize("holes", [0, 0.2])
def test_most_true_splits_are_supported(holes):
    data = np.where(np.random.default_rng(0).random(DATA.shape) < holes, np.nan, DATA)
    tn = att.BornTree.from_data(data, structure=NESTED, seed=0)
    assert len(trusted(tn, data)) > 0.7 * len(TRUTH)


@pytest.mark.parametrize("seed", range(3))
def test_a_random_trees_false_splits_are_not(seed):
    tn = att.BornTree.from_data(DATA, structure="random", seed=seed)
    assert trusted(tn, DATA) <= TRUTH


def test_independent_columns_support_nothing():
    bits = np.random.default_rng(0).integers(2, size=(1000, 20))
    tn = att.BornTree.from_data(bits, seed=0).optimize(bits, max_sweeps=4, seed=0)
    assert not trusted(tn, bits)


def test_cuts_that_no_pair_shows_are_supported():
    data, cuts = polytree(12, 5000, 0)
    tn = att.BornTree.from_data(data, seed=0).optimize(data, seed=0)
    assert len(cuts & trusted(tn, data)) > 0.8 * len(cuts)


def test_copies_add_no_support_but_counts_do():
    tn, few = att.BornTree.from_data(DATA, structure=NESTED, seed=0), DATA[:150]
    once = trusted(tn, few)
    assert trusted(tn, np.tile(few, (9, 1))) == once
    assert len(trusted(tn, few, counts=np.full(150, 9))) > len(once)


@pytest.mark.parametrize("n", [1, 3])
def test_a_tree_with_no_inner_bond_has_no_support(n):
    assert att.BornTree.rand(n, 2, seed=0).bond_support(DATA[:, :n]) == {}


def test_support_shows_in_exports():
    tn = att.BornTree.rand(4, 2, structure=((0, 1), (2, 3)), seed=0)
    (bond,) = tn.bipartitions()
    assert ")0.25:2" in tn.to_newick({bond: 2.0}, support={bond: 0.25})
    edges = tn.to_networkx(support={bond: 0.25}).edges(data=True)
    assert {e["ind"]: e["support"] for *_, e in edges if "support" in e} == {bond: 0.25}
