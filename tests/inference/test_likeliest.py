"""``most_probable`` and ``cell_log_prob``, against enumeration."""

import itertools

import numpy as np
import pandas as pd
import pytest
import quimb.tensor as qtn
from enumeration import conditioned, dense_table, models, observed, seeds
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import quimb_att as att
from quimb_att import kernels
from quimb_att.inference import likeliest

quick = settings(max_examples=60, deadline=None, derandomize=True)


def with_holes(shape, count, rng):
    rows = rng.integers(shape, size=(count, len(shape))).astype(float)
    return np.where(rng.random(rows.shape) < rng.random((count, 1)), np.nan, rows)


@quick
@given(models(), st.integers(1, 12), seeds)
def test_the_likeliest_rows_are_those_of_enumeration(model, k, seed):
    table = dense_table(model)
    known = observed(with_holes(table.shape, 1, np.random.default_rng(seed))[0])
    table = conditioned(table, known)
    truth = np.log(np.sort(table[table > 0])[::-1][:k] / table.sum())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(likeliest, "_FIRST_WIDTH", 1)
        rows, logs = model.most_probable(k, given=known)
    assert_allclose(logs, truth, atol=1e-8)
    assert_allclose(np.log(table[tuple(rows.T)] / table.sum()), truth, atol=1e-8)
    assert len(np.unique(rows, axis=0)) == len(rows)


@pytest.fixture(scope="module")
def shop():
    rng = np.random.default_rng(0)
    size = rng.poisson(25, 3000)
    kinds = np.where(rng.random(3000) < 0.04, rng.integers(400, size=3000), size // 10)
    frame = pd.DataFrame({"size": size, "kind": [f"k{i}" for i in kinds]})
    frame["gift"] = pd.Series(size > 27).map({True: "card", False: None})
    return frame, att.BornTree.from_data(frame, missing="value", seed=0).optimize(
        frame, seed=0, max_sweeps=3
    )


@pytest.mark.parametrize(
    "known",
    [None, {"size": slice(30, 40)}, {"gift": None}, {"kind": "k3"}, {"size": 9}],
)
def test_values_inside_a_state_are_ranked_too(shop, known):
    frame, tn = shop
    sizes = range(frame["size"].min(), frame["size"].max() + 1)
    every = itertools.product(sizes, frame.kind.unique(), ["card", None])
    truth = tn.log_prob(pd.DataFrame(every, columns=frame.columns), given=known)
    rows, logs = tn.most_probable(70, given=known)
    assert_allclose(logs, np.sort(truth)[::-1][:70], atol=1e-3)
    assert_allclose(logs, tn.log_prob(rows, given=known), atol=1e-3)
    assert not rows.duplicated().any()


def test_many_independent_sites_are_proved_though_each_row_is_rare():
    rng = np.random.default_rng(0)
    rows = (rng.random((2000, 300)) < rng.choice([0.3, 0.7], 300)).astype(int)
    best, logs = att.BornTree.from_data(rows, seed=0).most_probable(3)
    assert_array_equal(best[0], rows.mean(0) > 0.5)
    assert logs[0] < -90


def test_impossible_rows_are_left_out():
    ghz = att.BornTree.from_tn(qtn.MPS_ghz_state(5))
    rows, logs = ghz.most_probable(4)
    assert sorted(rows.sum(1)) == [0, 5]
    assert_allclose(logs, np.log([0.5, 0.5]))
    assert_array_equal(ghz.cell_log_prob([0, 0, 0, 0, 1]), [[np.nan] * 4 + [-np.inf]])


def test_a_search_that_ends_before_its_proof_says_so():
    tn = att.BornTree.rand(60, 4, seed=0)
    with pytest.warns(UserWarning, match="before the proof"):
        rows, logs = tn.most_probable(2, max_time=1e-3)
    assert_allclose(logs, tn.log_prob(rows), atol=1e-3)


@pytest.mark.parametrize("options", [{"k": 0}, {"k": 10**6}, {"max_time": 0}])
def test_a_bad_request_is_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        att.BornTree.rand(4, 2, seed=0).most_probable(**options)


@pytest.mark.parametrize("compiled", [True, False])
@quick
@given(models(), seeds)
def test_rows_with_any_holes_are_answered_as_by_enumeration(compiled, model, seed):
    table = dense_table(model)
    rows = with_holes(table.shape, 8, np.random.default_rng(seed))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kernels, "COMPILED", compiled)
        cells, whole = model.cell_log_prob(rows), model.log_prob(rows)
        posteriors = model.posteriors(rows)
    assert_array_equal(np.isnan(cells), np.isnan(rows))
    for at, known in enumerate(map(observed, rows)):
        left = conditioned(table, known)
        assert whole[at] == pytest.approx(np.log(left.sum()), abs=1e-8)
        for site in range(table.ndim):
            own = np.einsum(left, range(table.ndim), [site]) / left.sum()
            assert_allclose(posteriors[site][at], own, atol=1e-8)
        for site in known:
            rest = conditioned(table, {s: v for s, v in known.items() if s != site})
            truth = np.log(left.sum() / rest.sum())
            assert cells[at, site] == pytest.approx(truth, abs=1e-8)


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("seed", range(4))
def test_holes_are_drawn_from_their_joint_conditional(
    compiled, dtype, seed, monkeypatch
):
    monkeypatch.setattr(kernels, "COMPILED", compiled)
    sizes, count = [2, 3, 2, 20, 2, 2, 2, 3, 2], 20_000
    tn = att.BornTree.rand(9, 3, phys_dim=sizes, dtype=dtype, seed=seed)
    row = tn.sample(1, seed=0)[0].astype(float)
    row[np.random.default_rng(seed).permutation(9)[:5]] = np.nan
    left = conditioned(dense_table(tn), observed(row)).ravel()
    drawn = tn.impute(np.tile(row, (count, 1)), seed=0).astype(int)
    seen = np.bincount(np.ravel_multi_index(drawn.T, sizes), minlength=len(left))
    expected = count * left / left.sum()
    assert not seen[left == 0].any()
    assert (abs(seen - expected) < 5 * np.sqrt(expected + 1)).all()


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("share", [0.1, 0.6])
def test_factors_equal_densities_on_a_long_tree(dtype, share, monkeypatch):
    tn = att.BornTree.rand(300, 11, dtype=dtype, seed=0)
    rng = np.random.default_rng(0)
    rows = np.where(rng.random((6, 300)) < share, np.nan, rng.integers(2, size=300))

    def answers():
        tables = np.stack([*tn.posteriors(rows).values()])
        return tn.log_prob(rows), tn.cell_log_prob(rows), tables

    found = answers()
    monkeypatch.setattr(kernels, "COMPILED", False)
    for own, dense in zip(found, answers(), strict=True):
        assert_allclose(own, dense, atol=1e-8)


def test_a_cell_of_a_table_is_scored_as_given_the_other_columns(shop):
    frame, tn = shop
    rows = frame[:40].assign(kind=["new", *frame.kind[1:40]]).set_axis(range(5, 45))
    cells = tn.cell_log_prob(rows, labelled=True)
    assert cells.index.equals(rows.index)
    for name in frame:
        others = frame.columns.drop(name)
        assert_allclose(cells[name], tn.log_prob(rows, given=others), atol=1e-3)
