"""The public move operators."""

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
    schmidt_values,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from quimb_att.interop.export import bipartitions
from quimb_att.interop.operators import merge_edge, reconnect, three_way_split


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    sizes=st.lists(st.integers(1, 3), min_size=4, max_size=8),
    moves=st.lists(st.tuples(st.integers(0, 9), st.integers(0, 2)), max_size=8),
    dtype=st.sampled_from(["float64", "complex128"]),
)
def test_untruncated_moves_keep_the_state_and_identities(sizes, moves, dtype):
    tn = rough_tree(sizes, dtype=dtype)
    vector, tensors, bonds = dense(tn), tn.tensors, sorted(tn.inner_inds())
    for bond, choice in moves:
        assert reconnect(tn, bonds[bond % len(bonds)], choice) is tn
    assert_same_vector(dense(tn), vector)
    assert_tags_follow_sites(tn)
    assert sorted(tn.inner_inds()) == bonds
    assert all(tn[f"T{node}"] is tensor for node, tensor in enumerate(tensors))


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_three_splits_are_the_three_pairings(backend):
    tree = rough_tree([2, 3, 2, 2], structure="chain", dtype="complex64")
    tree = on_backend(tree, backend)
    (bond,) = tree.inner_inds()
    merged = merge_edge(tree, bond)
    assert_same_vector(dense(merged.as_network(), tree.site_inds), dense(tree), 1e-5)
    cuts = []
    for pair in three_way_split(merged):
        tn = reconnect(tree.copy(), bond, pair)
        assert_same_vector(dense(tn), dense(tree), 1e-5)
        assert (tn.backend, tn.dtype_name) == (backend, "complex64")
        cuts.append(bipartitions(tn)[bond][0])
    assert cuts[0] == {0, 1}
    assert set(cuts[1:]) == {frozenset({0, 2}), frozenset({0, 3})}


def test_truncation_discards_the_smallest_singular_values():
    tn = rough_tree([3, 3, 3, 3], structure="chain")
    vector = dense(tn)
    reconnect(tn, tn.inner_inds()[0], ["k0", "k2"], max_bond=2)
    lost = np.linalg.norm(schmidt_values(vector, [0, 2])[2:])
    assert np.linalg.norm(dense(tn) - vector) == pytest.approx(lost)


def test_moves_work_on_plain_networks_of_any_rank():
    a = qtn.rand_tensor([2, 3, 2, 2], ["a", "b", "c", "x"], tags="A", seed=0)
    b = qtn.rand_tensor([2, 2, 3], ["x", "d", "e"], tags="B", seed=1)
    tn = a & b
    vector = dense(tn, "abcde")
    merged = merge_edge(tn, "x")
    with pytest.raises(ValueError, match="four branches, not 5"):
        three_way_split(merged)
    splits = three_way_split(merged, branches=[("a", "b"), "c", "d", "e"])
    reconnect(tn, "x", splits[1])
    assert set(tn["A"].inds) == set("abdx")
    assert_same_vector(dense(tn, "abcde"), vector)


def test_bad_moves_name_the_cause_and_change_nothing():
    tn = rough_tree([2] * 6)
    vector, (bond, other, _) = dense(tn), tn.inner_inds()
    foreign = three_way_split(merge_edge(tn, other))[1]
    for where, split, options, message in [
        ("nowhere", 0, {}, "no index 'nowhere'"),
        ("k0", 0, {}, "not a bond"),
        (bond, 3, {}, "0, 1 or 2"),
        (bond, ["nowhere"], {}, "Gather some"),
        (bond, foreign, {}, "The split has the indices"),
        (bond, foreign, {"max_bond": 1}, "finished split"),
        (bond, 1, {"max_bond": 0}, "at least 1"),
        (bond, 1, {"absorb": None}, "absorb"),
    ]:
        with pytest.raises(ValueError, match=message):
            reconnect(tn, where, split, **options)
    assert np.array_equal(dense(tn), vector)
