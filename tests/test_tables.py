"""Whole tables through training, sampling, imputing, drawing and saving."""

import io
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure

import quimb_att as att


def train(data, columns=None, **options):
    tn = att.BornTree.from_data(data, columns=columns, seed=0)
    return tn.optimize(data, **{"max_sweeps": 3, "seed": 0, "progbar": False} | options)


def orders(n, seed=0):
    rng = np.random.default_rng(seed)
    shop = rng.integers(3, size=n)
    return pd.DataFrame(
        {
            "shop": np.array(["north", "south", "web"])[shop],
            "posted": (shop == 2) ^ (rng.random(n) < 0.05),
            "items": 10 * rng.integers(1, 4, n),
            "price": rng.normal(20 + 10 * shop, 2),
            "refund": rng.exponential(30, n) * (rng.random(n) < 0.05),
            "day": np.datetime64("2024-01-01", "us")
            + rng.integers(365, size=n).astype("m8[D]"),
        }
    )


ORDERS = orders(2000)


@pytest.fixture(scope="module")
def tn():
    return train(ORDERS, max_sweeps=6)


def test_samples_are_like_the_table(tn):
    samples = tn.sample(4000, seed=0)
    pd.testing.assert_series_equal(samples.dtypes, ORDERS.dtypes)
    assert set(samples["shop"]) == {"north", "south", "web"}
    assert samples["price"].is_unique
    means = samples.groupby("shop")["price"].mean()
    np.testing.assert_allclose(means, [20, 30, 40], atol=1)
    assert (samples["refund"] == 0).mean() == pytest.approx(0.95, abs=0.015)
    assert (samples["day"] == samples["day"].dt.normalize()).all()


def test_evidence_and_marginals_use_names_and_values(tn):
    assert tn.schema.labels("posted") == (False, True)
    posted = tn.marginal(["posted"], given={"shop": "web"})
    np.testing.assert_allclose(posted, [0.05, 0.95], atol=0.03)
    samples = tn.sample(200, given={"price": 40.5, "items": 20}, seed=0)
    assert (samples["price"] == 40.5).all()
    assert (samples["items"] == 20).all()
    assert (samples["shop"] == "web").mean() > 0.9


def test_the_joint_density_integrates_to_the_marginal(tn):
    grid = pd.DataFrame(None, range(20_001), ORDERS.columns)
    grid = grid.assign(shop="south", price=np.linspace(-20, 80, len(grid)))
    mass = np.trapezoid(np.exp(tn.log_prob(grid)), grid["price"])
    assert mass == pytest.approx(tn.marginal(["shop"])[1], rel=0.005)


@pytest.mark.parametrize(
    ("given", "message"),
    [({"shop": "wbe"}, "'wbe'.*nearest are 'web'"), ({"sohp": 1}, "'sohp'.*'shop'")],
)
def test_unknown_evidence_is_named(tn, given, message):
    with pytest.raises(ValueError, match=message):
        tn.sample(1, given=given)
    with pytest.raises(ValueError, match=message):
        tn.marginal(["items"], given=given)


@pytest.mark.parametrize(("column", "value"), [("shop", "east"), ("price", 1e6)])
def test_a_new_value_lowers_only_its_own_row(tn, column, value):
    rows = orders(20, seed=1)
    before = tn.log_prob(rows)
    rows.loc[3, column] = value
    after = tn.log_prob(rows)
    np.testing.assert_allclose(np.delete(after, 3), np.delete(before, 3), rtol=1e-5)
    assert -np.inf < after[3] < before[3] - 10


def test_saving_keeps_types_and_scores(tn, tmp_path):
    tn.save(tmp_path / "orders.att")
    loaded = att.load(tmp_path / "orders.att")
    np.testing.assert_array_equal(loaded.log_prob(ORDERS), tn.log_prob(ORDERS))
    pd.testing.assert_frame_equal(loaded.sample(9, seed=0), tn.sample(9, seed=0))
    assert repr(loaded.schema.labels("items")) == "(10, 20, 30)"
    assert repr(loaded.schema.labels("posted")) == "(False, True)"


def test_polars_gives_the_same_model():
    frame = pl.from_pandas(ORDERS[:300])
    tn = train(frame)
    np.testing.assert_allclose(tn.log_prob(frame), train(ORDERS[:300]).log_prob(frame))
    assert tn.sample(5, seed=0).schema == frame.schema


def test_strings_with_nan_and_none_train_and_are_imputed():
    truth = ORDERS[["shop", "price"]][:900]
    holed = truth.astype({"shop": object})
    holed.loc[::6, "shop"], holed.loc[1::6, "shop"] = None, np.nan
    tn = train(holed)
    assert tn.schema.labels("shop") == ("north", "south", "web")
    filled = tn.impute(holed, method="mode")
    assert (filled["shop"] == truth["shop"])[holed["shop"].isna()].mean() > 0.85
    assert holed["shop"].isna().sum() == 300


@pytest.mark.parametrize(
    "frame",
    [
        ORDERS.iloc[[0, 0, 0]],
        ORDERS[:1],
        ORDERS[:50].assign(shop="web", price=1.5),
        ORDERS[:50].assign(note=np.nan, more=None),
    ],
    ids=["identical rows", "one row", "constant columns", "empty columns"],
)
def test_degenerate_tables(frame):
    tn = train(frame)
    assert np.isfinite(tn.log_prob(frame)).all()
    assert np.isfinite(tn.log_prob(frame.assign(shop="east", price=-7.25))).all()
    samples = tn.sample(200, seed=0)
    # As with bits, a constant boolean may flip.
    for column in frame.columns[frame.nunique() <= 1].drop("posted", errors="ignore"):
        assert set(samples[column].dropna()) == set(frame[column].dropna())


def test_distinct_floats_are_continuous():
    data, test = np.random.default_rng(0).normal(size=(2, 1000, 5))
    tn = train(data)
    assert tn.marginal(0).shape == (10,)
    assert tn.nll(test) == pytest.approx(2.5 * np.log(2 * np.pi * np.e), rel=0.05)
    assert not np.isin(tn.sample(100, seed=0), data).any()


def test_imputing_twenty_columns_builds_no_joint_table():
    rng = np.random.default_rng(0)
    noisy = rng.random((1000, 22)) < 0.1
    states = np.where(
        noisy, rng.integers(5, size=noisy.shape), rng.integers(5, size=(1000, 1))
    )
    frame = pd.DataFrame(np.array(list("abcde"))[states]).add_prefix("q")
    tn = train(frame, max_bond=6)
    query = pd.DataFrame(None, [0], frame.columns).assign(q0="c", q21="c")
    tn.impute(query, seed=0)
    tracemalloc.start()
    drawn, modes = tn.impute(query, seed=0), tn.impute(query, method="mode")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6
    assert drawn.notna().all(axis=None)
    assert (modes == "c").all(axis=None)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (ORDERS.assign(key=[f"order {i}" for i in ORDERS.index]), "'key'.*'ignore'"),
        (pd.read_csv(io.StringIO("a;b\n1;2\n3;4")), "'a;b'.*sep=';'"),
        (pd.read_csv(io.StringIO("a,b\n1,2\n?,4")), "column 'a'.*na_values"),
        (pd.DataFrame({"a": ["1,5", "2,25"], "b": 1}), "column 'a'.*decimal=','"),
        (pd.DataFrame({"a": ["Yes", "yes ", "No"]}), "column 'a'.*'yes '"),
        (ORDERS[["shop", "shop"]], "Duplicate column names.*'shop'"),
        (ORDERS.assign(price=np.inf), "column 'price'.*infinite"),
    ],
)
def test_a_misread_table_is_refused(frame, message):
    with pytest.raises(ValueError, match=message):
        att.BornTree.from_data(frame)


def test_odd_names_appear_as_typed():
    names = ["cost in $ or $", "it's", 'say "a"', "x[0] (mm)", "{k}, y:z", "_a_b"]
    tn = train(ORDERS[:100].set_axis(names, axis=1))
    figure = Figure()
    ax = figure.subplots()
    tn.draw(ax=ax)
    figure.savefig(io.BytesIO())
    texts = {text.get_text(): text for text in ax.texts}
    assert not any(texts[name].get_parse_math() for name in names)
    for name in names:
        assert "'" + name.replace("'", "''") + "'" in tn.to_newick()
