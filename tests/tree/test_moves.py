"""The one move, and the fast split that it registers with quimb."""

import numpy as np
import pytest
import quimb.tensor as qtn
from dense_trees import assert_same_vector, rough_tree
from enumeration import seeds
from hypothesis import given
from hypothesis import strategies as st
from quimb.tensor import decomp

import quimb_att as att
from quimb_att.search import Branch, Merged, Truncation
from quimb_att.tree import moves
from quimb_att.tree.plan import hang, levels
from quimb_att.tree.random import gaussian
from quimb_att.tree.structures import fixed_topology

dtypes = st.sampled_from(["float64", "complex128"])
SPINS = att.datasets.ising_ring(8, 500, seed=0)


@given(st.tuples(*[st.integers(1, 3)] * 4), st.integers(1, 9), dtypes, seeds)
def test_trainings_split_equals_three_way_split(shape, size, dtype, seed):
    array = gaussian(shape, dtype, np.random.default_rng(seed))
    merged = Merged(array, tuple(Branch(edge, None) for edge in "abcd"), None)
    public = att.three_way_split(qtn.Tensor(array, "abcd"), max_bond=size)
    for pairing, (left, right) in zip(moves.PAIRINGS, public, strict=True):
        pair = merged.split(pairing, Truncation(size, seed=seed))
        sides = {frozenset(half.edges) for half in (pair.centre, pair.isometry)}
        assert sides == {frozenset(t.inds) & set("abcd") for t in (left, right)}
        ours = qtn.Tensor(pair.merged().tensor, pair.centre.edges + pair.isometry.edges)
        theirs = (left @ right).transpose(*ours.inds).data
        assert_same_vector(ours.data, theirs / np.linalg.norm(theirs), 1e-7)
        rows = pair.isometry.matrix
        assert np.allclose(rows @ rows.conj().T, np.eye(len(rows)))


@pytest.mark.parametrize("absorb", ["left", "right"])
@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_the_fast_split_of_a_large_matrix_is_the_truncated_svd(absorb, dtype):
    rng = np.random.default_rng(0)
    u, v = (np.linalg.qr(gaussian((n, 60), dtype, rng))[0] for n in (90, 70))
    values = 0.5 ** np.arange(60)
    tensor = qtn.Tensor(u * values @ v.T, "ab")
    left, right = tensor.split(
        "a", method="svd:leading", max_bond=5, absorb=absorb, get="arrays"
    )
    assert_same_vector(left @ right, u[:, :5] * values[:5] @ v[:, :5].T, 1e-8)
    rows = right if absorb == "left" else left.T
    assert np.allclose(rows @ rows.conj().T, np.eye(5))


def paper_step(tn):
    att.BMIGuidedOptimizer.paper(tn, SPINS, max_bond=2, learning_rate=0.01).step()


@pytest.mark.parametrize(
    ("call", "method"),
    [
        (lambda tn: tn.optimize(SPINS, max_sweeps=3, seed=0), "svd:leading"),
        (paper_step, "svd:leading"),
        (lambda tn: att.reconnect(tn, tn.inner_inds()[0], 1), None),
        (lambda tn: tn.disentangle_(seed=0), "svd"),
        (lambda tn: tn.to_mps(), "svd"),
        (lambda tn: tn + rough_tree([2] * 8, seed=1), "svd"),
    ],
)
def test_everything_that_rewires_reaches_quimbs_split(call, method, monkeypatch):
    methods, ranks, tn = set(), set(), rough_tree([2] * 8)
    att.reconnect(tn, tn.inner_inds()[0], 1)
    array_split, split = decomp.array_split, moves.split

    def quimbs(matrix, **options):
        methods.add(options.get("method"))
        return array_split(matrix, **options)

    def ours(merged, *args, **options):
        ranks.add(merged.ndim)
        return split(merged, *args, **options)

    monkeypatch.setattr(decomp, "array_split", quimbs)
    monkeypatch.setattr(moves, "split", ours)
    call(tn)
    assert method in methods and 4 in ranks


@given(st.integers(3, 30), st.booleans(), seeds)
def test_levels_run_every_join_once_after_its_inputs(n, late, seed):
    joins = hang(fixed_topology("random", range(n), np.random.default_rng(seed)))
    ready = set(range(n))
    for level in levels(joins, lambda position: position % 2, late=late):
        assert all(at % 2 == kind for kind, group in level.items() for at in group)
        now = [joins[at] for group in level.values() for at in group]
        inputs = [edge for join in now for edge in (join.a, join.b)]
        assert ready >= set(inputs) and len(set(inputs)) == len(inputs)
        ready = ready - set(inputs) | {join.out for join in now}
    assert ready == {joins[-1].out}
