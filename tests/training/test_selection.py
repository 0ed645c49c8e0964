"""Repeated, weighted, few and incomplete rows."""

import numpy as np
import pytest
import quimb.tensor as qtn
from hypothesis import given, settings
from hypothesis import strategies as st
from known_structure import UNTIDY, four_kinds, noisy_copy, untidy
from numpy.testing import assert_allclose, assert_array_equal

import quimb_att as att
from quimb_att.training.filling import Teacher, taught
from quimb_att.training.rows import Rows

TRAIN, TEST = np.split(four_kinds(5300, np.random.default_rng(0)), [300])


def fit(data, **options):
    tn = att.BornTree.from_data(data, seed=0, **options)
    return tn.optimize(data, seed=0, **options)


@pytest.mark.parametrize("how", UNTIDY)
@pytest.mark.parametrize("rows", [5, 25, 200])
def test_the_result_is_no_worse_than_the_start(rows, how):
    rng = np.random.default_rng(rows)
    train, test = np.split(four_kinds(rows + 4000, rng)[:, :8], [rows])
    data, options = untidy(train, how, rng)
    tn = att.BornTree.from_data(data, columns=2, seed=0, **options)
    before = tn.nll(test)
    assert tn.optimize(data, seed=0, **options).nll(test) < 1.02 * before


def test_a_few_rows_still_show_a_strong_link():
    tn = fit(noisy_copy(50, np.random.default_rng(0)))
    assert tn.marginal(1, given={0: 1})[1] > 0.8


def test_a_tiny_validation_set_does_not_keep_a_large_table_untrained():
    rows = noisy_copy(2000, np.random.default_rng(0))
    valid = rows[rows[:, 0] == rows[:, 1]][:3]
    tn = att.BornTree.from_data(rows, seed=0).optimize(rows, valid=valid, seed=0)
    assert tn.marginal(1, given={0: 1})[1] > 0.9


@pytest.mark.parametrize("times", [2, 10])
def test_a_table_given_several_times_is_the_table(times):
    again = fit(np.tile(TRAIN, (times, 1)))
    assert_allclose(again.log_prob(TEST), fit(TRAIN).log_prob(TEST), atol=1e-3)


def test_weights_are_relative_whether_whole_or_not():
    weights = np.random.default_rng(0).integers(1, 4, len(TRAIN))
    whole = fit(TRAIN, weights=weights)
    assert_array_equal(
        whole.log_prob(TEST), fit(TRAIN, weights=weights * 512).log_prob(TEST)
    )
    assert whole.nll(TEST) < 1.03 * fit(TRAIN).nll(TEST)


@pytest.mark.parametrize("count", [8, 200])
def test_counts_are_believed(count):
    patterns = TRAIN[:12]
    tn = fit(patterns, counts=np.full(12, count))
    assert tn.nll(patterns) < np.log(12) + 0.5 < fit(patterns).nll(patterns) - 3


def test_counts_are_as_many_repeats():
    counts = np.arange(100, 112)
    counted, repeated = (
        fit(TRAIN[:12], counts=counts),
        fit(TRAIN[:12].repeat(counts, 0)),
    )
    assert_allclose(
        counted.log_prob(TRAIN[:12]), repeated.log_prob(TRAIN[:12]), atol=1e-6
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"counts": np.full(300, 1.5)}, "count of row 0.*weights"),
        ({"counts": [1, 2]}, "counts.*300 rows"),
        ({"counts": -np.ones(300)}, "count of row 0"),
        ({"counts": np.arange(300) % 2, "weights": 1 - np.arange(300) % 2}, "zero"),
    ],
)
def test_bad_counts_are_named(options, words):
    with pytest.raises(ValueError, match=words):
        fit(TRAIN, **options)


@settings(max_examples=30)
@given(st.lists(st.integers(1, 40), min_size=4, max_size=30), st.integers(0, 99))
def test_folds_hold_out_every_observation_once(draws, seed):
    rng, draws = np.random.default_rng(seed), np.array(draws, float)
    codes = np.arange(len(draws), dtype=np.int16)[:, None]
    rows = Rows(codes, draws * rng.uniform(1, 2, len(draws)), draws)
    splits = rows.folds(4, rng)
    for whole in [Rows.merged([held for _, held in splits]), *map(Rows.merged, splits)]:
        order = np.argsort(whole.codes[:, 0])
        assert_allclose(whole.weights[order], rows.weights)
        assert_array_equal(whole.draws[order], draws)


@pytest.mark.parametrize("where", ["anywhere", "if the first is one"])
def test_a_mostly_missing_column_is_learned_as_from_its_own_rows(where):
    rng = np.random.default_rng(1)
    rows = noisy_copy(5000, rng).astype(float)
    rows[(rng.random(5000) < 0.97) & ((rows[:, 0] == 1) | (where == "anywhere")), 1] = (
        np.nan
    )
    seen = np.nanmean(rows[rows[:, 0] == 1, 1])
    assert fit(rows).marginal(1, given={0: 1})[1] == pytest.approx(seen, abs=0.06)


def test_a_teacher_fills_rows_past_its_range_as_at_the_nearest_end():
    mps = qtn.MatrixProductState.from_dense(np.eye(4).ravel(), dims=[4, 4])
    copy = att.BornTree.from_tn(mps)
    teacher = Teacher(np.array([1]), copy._rooted(), np.array([1, 1]), np.array([2, 2]))
    codes = np.array([[0, -1], [1, -1], [3, -1], [0, 3]], np.int16)
    filled = taught(Rows(codes, np.ones(4)), [teacher], np.random.default_rng(0)).codes
    assert set(map(tuple, filled.tolist())) == {(0, 1), (1, 1), (3, 2), (0, 3)}


@pytest.mark.parametrize(("bits", "rows"), [(8, 500), (10, 2000)])
def test_a_resample_of_few_patterns_is_not_memorised(bits, rows):
    rng = np.random.default_rng(0)
    data = rng.integers(2, size=(rows, bits))[rng.integers(rows, size=2 * rows)]
    tn = att.BornTree.from_data(data, seed=0).optimize(data, seed=0)
    assert tn.nll(rng.integers(2, size=(4000, bits))) < 1.02 * bits * np.log(2)
