"""The walk's objective, score and leaves, and frozen branches."""

import itertools

import numpy as np
import pytest
import quimb.tensor as qtn
from dense_trees import assert_same_vector, dense, rough_tree, schmidt_values
from enumeration import dense_table, entropy, every_row, seeds, summed_to
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import quimb_att as att
from quimb_att.search import Batch, FixedRate, Likelihood, Truncation
from quimb_att.search.objective import SameState
from quimb_att.search.scores import Selection
from quimb_att.search.walk import Walk
from quimb_att.tree.network import read_state

PAIRS = np.repeat(np.random.default_rng(0).integers(2, size=(600, 4)), 2, axis=1)
PAIRS = PAIRS ^ (np.random.default_rng(1).random(PAIRS.shape) < 0.05)
STRUCTURE = (((0, 2), 4), ((1, 6), (3, (5, 7))))


def sides(tn):
    return {side for cut in tn.bipartitions().values() for side in cut}


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_a_candidates_figures_are_those_of_the_dense_vector(dtype):
    tn = rough_tree([2, 3, 2, 2, 3, 2], 2, dtype=dtype).normalize()
    vector, table, rows = dense(tn), dense_table(tn), tn.sample(50, seed=0)
    logs, seen = np.log(table[tuple(rows.T)]), []

    def spy(candidate):
        seen.append((candidate.schmidt_values, candidate.bmi, candidate.nll))
        assert candidate.entropy == pytest.approx(entropy(candidate.schmidt_values**2))
        return -len(seen)

    options = {"max_bond": 12, "learning_rate": 1e-12, "score": spy, "seed": 0}
    optimizer = att.BMIGuidedOptimizer.paper(tn, rows, **options)
    for _ in range(6):
        before = sides(tn)
        assert optimizer.step()
        # The last candidate had the lowest score, so its cut is the new one.
        cut = [sorted(side) for side in sides(tn) - before]
        values, bmi, _ = seen[-1]
        truth = schmidt_values(vector, cut[0])
        assert_allclose(values, truth[: len(values)], atol=1e-6)
        apart = sum(np.log(summed_to(table, s)[tuple(rows[:, s].T)]) for s in cut)
        assert bmi == pytest.approx((logs - apart).mean(), abs=1e-6)
    assert_allclose([nll for *_, nll in seen], -logs.mean(), atol=1e-6)


def renyi(candidate):
    return -np.log(np.sum(candidate.schmidt_values**4))


@pytest.mark.parametrize("score", ["bmi", "entropy", renyi, lambda c: c.bmi])
def test_a_sound_score_finds_the_pairs(score):
    one_move_off = ((0, (1, (2, 3))), (4, (5, (6, 7))))
    tn = att.BornTree.from_data(PAIRS, structure=one_move_off, seed=0)
    tn.optimize(PAIRS, score=score, restart=False, seed=0)
    assert {frozenset({i, i + 1}) for i in range(0, 8, 2)} <= sides(tn)


def test_a_constant_score_rewires_nothing():
    tn = att.BornTree.from_data(PAIRS, structure=STRUCTURE, seed=0)
    before = sides(tn)
    tn.optimize(PAIRS, score=lambda candidate: 5.0, restart=False, seed=0)
    assert sides(tn) == before and not any(r.rewirings for r in tn.history)


@pytest.mark.parametrize(
    ("score", "words"),
    [
        ("renyi", "'bmi', 'entropy'"),
        (lambda c: None, "one number"),
        (lambda c: np.nan, "NaN"),
    ],
)
def test_a_bad_score_is_named_and_leaves_the_tree(score, words):
    tn = att.BornTree.from_data(PAIRS, seed=0)
    table = dense_table(tn)
    with pytest.raises((ValueError, TypeError), match=words):
        tn.optimize(PAIRS, score=score, seed=0)
    assert_array_equal(dense_table(tn), table)
    assert not tn.history


def support(tn, group):
    """The projector onto what a branch passes on."""
    size = tn.ind_size(next(b for b, c in tn.bipartitions().items() if set(group) in c))
    matrix = np.moveaxis(dense(tn), group, range(len(group))).reshape(
        2 ** len(group), -1
    )
    basis = np.linalg.svd(matrix)[0][:, :size]
    return basis @ basis.conj().T


def branch_tensors(tn, group):
    inside = [
        b for b, cut in tn.bipartitions().items() if any(s <= set(group) for s in cut)
    ]
    own = {*inside, *map(tn.site_ind, group)}
    return {frozenset(t.inds): t.copy() for t in tn if own >= set(t.inds)}


def default(**options):
    return lambda tn, **more: tn.optimize(PAIRS, seed=0, **options, **more)


def paper(tn, **options):
    options |= {"max_bond": 4, "learning_rate": 0.05, "seed": 0}
    att.BMIGuidedOptimizer.paper(tn, PAIRS, **options).run(5)


@pytest.mark.parametrize(
    "train",
    [
        default(),
        default(valid=PAIRS[:200]),
        default(n_starts=2),
        default(max_bond=2),
        paper,
    ],
)
@pytest.mark.parametrize("groups", [[(0, 2, 4)], [(0, 2), (7, 3, 5), (1,)]])
def test_a_frozen_branch_keeps_its_shape_and_isometries(train, groups):
    tn = rough_tree([2] * 8, 3, structure=STRUCTURE).canonize(1)
    branches = [group for group in groups if len(group) > 1]
    before = [(support(tn, g), branch_tensors(tn, g)) for g in branches]
    nll = tn.nll(PAIRS)
    train(tn, frozen=groups)
    assert tn.nll(PAIRS) < nll - 0.3 and tn.norm() == pytest.approx(1)
    for group, (projector, tensors) in zip(branches, before, strict=True):
        after = branch_tensors(tn, group)
        assert len(tensors) == len(group) - 1 and after.keys() == tensors.keys()
        for inds, tensor in tensors.items():
            assert_array_equal(after[inds].transpose_like(tensor).data, tensor.data)
        matrix = np.moveaxis(dense(tn), group, range(len(group))).reshape(
            len(projector), -1
        )
        assert_same_vector(projector @ matrix, matrix)


def test_a_branch_that_holds_the_centre_can_be_frozen_and_the_rest_rewires():
    tn = rough_tree(
        [2] * 8, 3, structure=((0, 1), (((2, 4), (6, 3)), (5, 7)))
    ).canonize(0)
    tn = att.BornTree.from_tn(tn.optimize(PAIRS, rewire=False, seed=0)).canonize(0)
    projector = support(tn, (0, 1))
    tn.optimize(PAIRS, frozen=[(0, 1)], seed=0)
    matrix = dense(tn).reshape(4, -1)
    assert_same_vector(projector @ matrix, matrix, 1e-6)
    assert {frozenset({i, i + 1}) for i in range(0, 8, 2)} <= sides(tn)


def test_one_free_tensor_is_still_fitted():
    data = PAIRS[:, [0, 2, 1, 4, 3, 5]]
    tn = rough_tree([2] * 6, 4, structure=((0, 1), (2, 3), (4, 5)))
    tn.optimize(data, frozen=[(0, 1), (2, 3), (4, 5)], seed=0)
    shares = np.unique(data, axis=0, return_counts=True)[1] / len(data)
    assert tn.nll(data) < entropy(shares) + 0.1


@pytest.mark.parametrize(
    ("groups", "words"),
    [
        ([(0, 1)], "not one branch"),
        ([(0, 99)], "99, which is not a site"),
        ((0, 2), "groups of sites"),
        ([range(8)], "no tensor free"),
        ([(0, 2, 4), (1, 3, 5, 6, 7)], "no tensor free"),
    ],
)
def test_what_cannot_be_frozen_is_named(groups, words):
    tn = att.BornTree.from_data(PAIRS, structure=STRUCTURE, seed=0)
    with pytest.raises((ValueError, TypeError), match=words):
        tn.optimize(PAIRS, frozen=groups)


def test_a_frozen_branch_that_rules_rows_out_is_refused():
    tn = att.BornTree.from_tn(qtn.MPS_ghz_state(8))
    with pytest.raises(ValueError, match="frozen branch gives"):
        tn.optimize(PAIRS, frozen=[(0, 1, 2)], seed=0)
    assert not tn.history


class Overlap(att.Objective):
    """With a dense vector, written as a sum over its rows."""

    def __init__(self, vector):
        self.rows, self.amplitudes = every_row(vector.shape), vector.ravel()

    def site_message(self, site, size):
        return np.eye(size)[:, self.rows[:, site]]

    def message(self, tensor, a, b):
        return np.einsum("kij,ir,jr->kr", tensor.conj(), a, b)

    def improve(self, pair):
        merged = pair.merged()
        best = np.einsum("ar,br,cr,dr,r->abcd", *merged.messages, self.amplitudes)
        return merged.holding(best)


@given(st.integers(4, 7), st.sampled_from([1e-200, 1, 1e200]), seeds)
def test_an_objective_of_the_users_own_reaches_its_optimum(n, scale, seed):
    target = dense(rough_tree([2] * n, 2, seed=seed).normalize())
    start = rough_tree([2] * n, 2, seed=seed + 1)
    before = dense(start)
    fitted = start.sweep(Overlap(scale * target), sweeps=6, seed=seed)
    assert abs(np.vdot(target, dense(fitted))) == pytest.approx(1)
    assert_array_equal(dense(start), before)


def test_an_objective_with_no_rows_or_no_bond_says_so():
    tn = rough_tree([2] * 4)
    with pytest.raises(ValueError, match="no rows"):
        tn.sweep_(Overlap(dense(tn)), score="bmi")
    tn = rough_tree([2] * 3)
    with pytest.raises(ValueError, match="improve_alone"):
        tn.sweep_(Overlap(dense(tn)))


class XBasis:
    def vectors(self, codes, like):
        return (np.array([[1, 1], [1, -1]]) / 2**0.5).astype(like.dtype)[:, codes]


def test_leaves_fit_rows_that_were_measured_in_another_basis():
    rows, tn = PAIRS[:, :4], rough_tree([2] * 4, 4)
    batch = Batch.of(rows, tn.arrays[0], leaves=[XBasis()] * 4)
    tn.sweep_(Likelihood(batch, FixedRate(0.1), updates=20), sweeps=30, rewire=False)
    for site in range(4):
        tn.gate_(np.array([[1, 1], [1, -1]]) / 2**0.5, site, contract=True)
    counts = np.bincount(rows @ [8, 4, 2, 1], minlength=16)
    assert_allclose(dense_table(tn).ravel(), counts / len(rows), atol=0.01)


def test_the_centre_goes_to_the_neighbour_that_has_waited_longest():
    state = read_state(rough_tree([2] * 12, 2)).normalised()
    topology, rng = state.topology, np.random.default_rng(0)
    walk, visits = Walk(state, rng, revisit=True), dict.fromkeys(topology.bonds, 0)
    walk.begin(SameState(Truncation(4)))
    for step in itertools.islice(itertools.count(1), 60):
        bond, visits[walk.bond] = walk.bond, step
        walk.step(Selection(lambda candidate: rng.random()))
        near = [e for node in topology.ends[bond] for e in topology.others(node, bond)]
        assert visits[walk.bond] == min(visits[e] for e in near if e in visits)
        assert walk.bond in near
