"""Sets, ranges and holes as values, against enumeration of every row."""

import datetime as dt
import functools
import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

import quimb_att as att

VALUES = {
    "word": ["a", "b", "c", None],
    "size": [1, 2, 5],
    "count": list(range(-45, 165)),
    "pool": [*range(-45, 95), None],
}


def scrambled(tn, seed):
    """A tree on the same columns, in which everything depends on everything."""
    rng, tn = np.random.default_rng(seed), tn.copy()
    tn.apply_to_arrays(lambda a: rng.normal(size=(*a.shape, 2)) @ [1, 1j])
    return tn


@functools.cache
def world(n_trees):
    """A model, and every row that it gives more than its reserve, with ``p``."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "word": rng.choice(np.array(VALUES["word"]), 300),
            "size": rng.choice(VALUES["size"], 300),
            "count": rng.integers(120, size=300),
            "pool": np.where(rng.random(300) < 0.3, np.nan, rng.integers(50, size=300)),
        }
    )
    start = att.BornTree.from_data(frame, missing="value", seed=0)
    trees = [scrambled(start, seed) for seed in range(n_trees)]
    model = trees[0] if n_trees == 1 else att.BornMixture(trees, [0.3, 0.7])
    rows = pd.DataFrame(itertools.product(*VALUES.values()), columns=list(VALUES))
    return model, rows.assign(p=np.exp(model.log_prob(rows)))


def obey(rows, evidence):
    keep = np.ones(len(rows), bool)
    for site, value in evidence.items():
        if isinstance(value, slice):
            low = -np.inf if value.start is None else value.start
            keep &= rows[site].between(
                low, np.inf if value.stop is None else value.stop
            )
        else:
            values = value if isinstance(value, set) else {value}
            keep &= rows[site].isin(values - {None}) | (
                rows[site].isna() & (None in values)
            )
    return np.asarray(keep)


def some_of(values):
    return st.sampled_from(values) | st.sets(
        st.sampled_from(values), min_size=1, max_size=4
    )


def ranges(low, high):
    ends = st.tuples(st.floats(low, high - 2), st.floats(1.5, high))
    closed = ends.map(lambda end: slice(end[0], end[0] + end[1]))
    return closed | st.integers(low + 1, high).map(lambda stop: slice(None, stop))


EVIDENCE = st.fixed_dictionaries(
    {},
    optional={
        "word": some_of(VALUES["word"]),
        "size": some_of(VALUES["size"]) | st.just(slice(2, None)),
        "count": some_of(range(5, 115)) | ranges(5, 115),
        "pool": some_of([*range(2, 47), None]) | ranges(2, 47),
    },
)
quick = settings(max_examples=25, derandomize=True, deadline=None)


@pytest.mark.parametrize("n_trees", [1, 2])
def test_all_rows_add_up_to_one(n_trees):
    assert world(n_trees)[1].p.sum() == pytest.approx(1, abs=1e-6)


@quick
@given(EVIDENCE, st.sampled_from([1, 2]))
def test_queries_under_evidence_equal_enumeration(evidence, n_trees):
    model, rows = world(n_trees)
    keep = obey(rows, evidence)
    left = rows[keep].assign(p=rows.p[keep] / rows.p[keep].sum())
    assert model.probability(evidence) == pytest.approx(rows.p[keep].sum(), rel=1e-4)

    table = left.groupby(["word", "size"], dropna=False).p.sum()
    found = model.marginal(["word", "size"], given=evidence, labelled=True)
    for (word, size), p in table.items():
        place = VALUES["word"].index(None if word != word else word)
        assert found.to_numpy().reshape(4, 3)[
            place, VALUES["size"].index(size)
        ] == pytest.approx(p, abs=1e-4)

    bins = model.marginal("count", given=evidence)
    spans = [np.broadcast_to(label, 2) for label in model.schema.labels("count")]
    by_bin = [left.p[left["count"].between(*span)].sum() for span in spans]
    np.testing.assert_allclose(bins, by_bin, atol=1e-4)
    np.testing.assert_allclose(
        model.posteriors({}, given=evidence)["count"][0], bins, atol=1e-9
    )

    some = left.nlargest(50, "p")
    np.testing.assert_allclose(
        np.exp(model.log_prob(some, given=evidence)), some.p, rtol=1e-4
    )
    sets = {site: v for site, v in evidence.items() if isinstance(v, set | slice)}
    outside = rows[~obey(rows, sets)][::997]
    assert not len(outside) or (model.log_prob(outside, given=sets) == -np.inf).all()


@quick
@given(EVIDENCE, st.sampled_from([1, 2]))
def test_samples_and_fillings_obey_the_evidence(evidence, n_trees):
    model, rows = world(n_trees)
    left = rows[obey(rows, evidence)]
    drawn = model.sample(2000, given=evidence, seed=0)
    others = {site: value for site, value in evidence.items() if site != "size"}
    filled = model.impute(pd.DataFrame({"size": [5] * 200}), given=others, seed=0)
    assert obey(drawn, evidence).all() and obey(filled, others).all()
    for size, p in (left.groupby("size").p.sum() / left.p.sum()).items():
        assert (drawn["size"] == size).mean() == pytest.approx(p, abs=0.05)


@functools.cache
def reals():
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=600)
    frame = pd.DataFrame(
        {"x": x, "paid": (2 * x + rng.gamma(2, size=600)).round(2), "b": x > 1}
    )
    return frame, att.BornTree.from_data(frame, seed=0).optimize(frame, seed=0)


@pytest.mark.parametrize("site", ["x", "paid"])
def test_a_density_integrates_to_one_and_to_a_ranges_probability(site):
    _, tn = reals()
    grid = np.linspace(-60, 200, 520_001) + 1e-4
    density = np.exp(tn.log_prob(pd.DataFrame({site: grid, "b": True}), given=["b"]))
    assert integrate.trapezoid(density, grid) == pytest.approx(1, abs=2e-3)
    # Whole cents count from half a cent before the first.
    inside = (grid > 2.995) & (grid < 3.505)
    span = slice(3, 3.5) if site == "paid" else slice(2.995, 3.505)
    share = tn.probability({site: span, "b": True}) / tn.probability({"b": True})
    assert share == pytest.approx(density[inside].sum() * (grid[1] - grid[0]), rel=2e-3)


def test_a_range_inside_one_state_is_sampled_directly():
    _, tn = reals()
    narrow = slice(1.0, 1 + 1e-9)
    drawn = tn.sample(500, given={"x": narrow}, seed=0).x
    assert stats.kstest(drawn, stats.uniform(1, 1e-9).cdf).pvalue > 0.01
    density = np.exp(tn.log_prob({"x": 1.0})[0])
    assert tn.probability({"x": narrow}) == pytest.approx(1e-9 * density, rel=1e-5)


def test_single_real_values_weigh_by_their_densities():
    _, tn = reals()
    assert tn.probability({"x": 1.0}) == pytest.approx(0, abs=1e-90)
    densities = np.exp(tn.log_prob(pd.DataFrame({"x": [0.5, 3.0]})))
    drawn = tn.sample(4000, given={"x": {0.5, 3.0}}, seed=0).x
    assert set(drawn) == {0.5, 3.0}
    assert (drawn == 3).mean() == pytest.approx(
        densities[1] / densities.sum(), abs=0.02
    )


def test_evidence_on_a_number_is_not_flat_across_a_bin():
    _, tn = reals()
    low, high = tn.schema.labels("x")[5]
    means = tn.impute(
        pd.DataFrame({"x": np.linspace(low, high, 7)[1:-1]}), method="mean"
    )
    assert (np.diff(means.paid) > 0).all()


def test_far_evidence_is_not_answered_silently():
    frame, tn = reals()
    with pytest.raises(ValueError, match=r"'x' lies far outside"):
        tn.sample(1, given={"x": 1e4})
    for query in tn.impute, tn.posteriors, functools.partial(tn.log_prob, given=["x"]):
        with pytest.warns(UserWarning, match="column 'x'.* far outside"):
            query(frame[:40].assign(x=1e4, paid=np.nan))
    assert tn.probability({"x": slice(1e4, None)}) == 0
    assert np.isfinite(tn.log_prob({"x": 1e4, "paid": 1.2345})).all()


def test_impossible_evidence():
    _, tn = reals()
    assert tn.probability({"paid": 3.004}) < 1e-90 < tn.probability({"paid": 3.0})
    single = tn.probability({"paid": np.float32(3.01)})
    assert single == tn.probability({"paid": slice(3.01, 3.01)})
    assert (
        tn.probability({"b": set()})
        == tn.probability({"paid": slice(1.001, 1.002)})
        == 0
    )
    with pytest.raises(ValueError, match="impossible"):
        tn.sample(1, given={"b": set()})
    with pytest.raises(ValueError, match="row 1 is impossible"):
        tn.impute(pd.DataFrame({"x": [1.0, 2.0000001]}), given={"x": slice(0, 2)})


def test_a_range_of_dates_includes_its_last_day_whole():
    times = pd.Timestamp("2024") + pd.to_timedelta(np.arange(0, 2000, 3), "h")
    tn = att.BornTree.from_data(pd.DataFrame({"at": times}), seed=0)
    for span in slice("2024-02-01", "2024-02-29"), slice("2024-02", "2024-02"):
        drawn = tn.sample(3000, given={"at": span}, seed=0)["at"]
        assert (drawn.min(), drawn.max().date()) == (
            pd.Timestamp("2024-02-01"),
            dt.date(2024, 2, 29),
        )
        assert tn.probability({"at": span}) == pytest.approx(29 * 24 / 2000, rel=0.02)


def test_a_label_that_shares_a_state_is_told_from_the_others():
    names = [f"n{i:03}" for i in range(100)]
    frame = pd.DataFrame({"name": names + names[:63] * 2})
    tn = att.BornTree.from_data(frame, seed=0)
    p = tn.marginal("name", labelled=True)
    assert tn.probability({"name": {"n000", "n099"}}) == pytest.approx(
        p[["n000", "n099"]].sum()
    )
    assert tn.probability({"name": slice("n060", "n070")}) == pytest.approx(
        p["n060":"n070"].sum()
    )
    assert tn.marginal("name", given={"name": "n099"}, labelled=True)[
        "n099"
    ] == pytest.approx(1)
    assert set(tn.sample(99, given={"name": ["n098", "n099"]}, seed=0).name) == {
        "n098",
        "n099",
    }


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
def test_a_hole_can_be_a_value(library, tmp_path):
    rng = np.random.default_rng(0)
    pool = rng.random(600) < 0.3
    frame = pd.DataFrame(
        {
            "pool": pool,
            "quality": rng.choice(["fair", "good"], 600),
            "area": rng.gamma(9, size=600),
            "built": pd.Timestamp("2000")
            + pd.to_timedelta(rng.integers(5000, size=600), "D"),
            "lost": np.where(rng.random(600) < 0.2, np.nan, rng.integers(2, size=600)),
        }
    )
    named = ["quality", "area", "built"]
    frame.loc[~pool, named] = None
    data = library(frame)
    att.BornTree.from_data(data, missing=named, seed=0).optimize(data, seed=0).save(
        tmp_path / "m"
    )
    tn = att.load(tmp_path / "m")
    drawn = tn.sample(2000, seed=0)
    assert list(drawn.dtypes) == list(data.dtypes)
    drawn, filled = (
        pd.DataFrame(x.to_pandas() if library is pl.from_pandas else x)
        for x in (drawn, tn.impute(data, seed=0))
    )
    assert drawn[named].notna().eq(drawn.pool, axis=0).mean().min() > 0.98
    assert drawn.lost.notna().all() and filled.lost.notna().all()
    assert filled[named].isna().equals(frame[named].isna())
    assert tn.probability({"area": None}) == pytest.approx(1 - pool.mean(), abs=0.02)
    assert tn.marginal("pool", given={"quality": None})[0] > 0.98
    assert tn.impute({"pool": False}, method="mode")["area"] is None
    with pytest.raises(ValueError, match="leave the site out"):
        tn.probability({"lost": None})


def test_holes_as_values_in_an_array():
    bits = np.ma.masked_equal(np.random.default_rng(0).integers(3, size=(300, 3)), 2)
    bits[:, 0] = bits[:, 0].filled(0)
    tn = att.BornTree.from_data(bits, missing="value", seed=0)
    assert np.isnan(tn.sample(900, seed=0)).mean(0) == pytest.approx(
        [0, 1 / 3, 1 / 3], abs=0.08
    )
    rows = np.array([*itertools.product([0, 1, np.nan], repeat=3)])
    assert np.exp(tn.log_prob(rows)).sum() == pytest.approx(1)
    with pytest.raises(ValueError, match="missing must be"):
        att.BornTree.from_data(bits, missing="values")


def test_a_dictionary_is_a_row_and_absent_columns_are_holes():
    frame, tn = reals()
    row = frame.iloc[[3]]
    assert tn.log_prob(row.iloc[0].to_dict()) == pytest.approx(tn.log_prob(row))
    holed, short = frame.assign(paid=np.nan), frame.drop(columns="paid").assign(id=7)
    for data in short, pl.from_pandas(short):
        np.testing.assert_allclose(tn.log_prob(data), tn.log_prob(holed))
        filled = tn.impute(data, method="mean")
        assert list(filled.columns) == ["x", "b", "id", "paid"]
        np.testing.assert_allclose(filled["paid"], tn.impute(holed, method="mean").paid)
    assert list(tn.impute({"note": "hi", "x": 1.5}, seed=0)) == [
        "note",
        "x",
        "paid",
        "b",
    ]
    for slip in {"piad": 3.0, "x": 1.0}, frame.rename(columns={"paid": "Paid"}):
        with pytest.raises(ValueError, match=r"lacks the model's 'paid'"):
            tn.log_prob(slip)
    with pytest.raises(ValueError, match="lacks 1 of the model's columns"):
        tn.copy().optimize(short)


def test_tables_with_their_labels():
    frame, tn = reals()
    table = tn.marginal(["b", "x"], labelled=True)
    assert table[True].sum() == pytest.approx(tn.probability({"b": True}))
    assert tuple(table[True].index) == tn.schema.labels("x")
    pairs = tn.pairwise_mutual_information(labelled=True)
    joint = tn.marginal(["b", "x"])
    truth = stats.entropy(joint.ravel(), np.outer(joint.sum(1), joint.sum(0)).ravel())
    assert pairs.loc["x", "b"] == pytest.approx(truth)
    found = tn.posteriors(frame[5:7].drop(columns="b"), labelled=True)["b"]
    assert (list(found.index), list(found.columns)) == ([5, 6], [False, True])
