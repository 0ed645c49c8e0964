"""Synthetic rows keep a table's form, holes and rules, and none of its ids."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats

import quimb_att as att
from quimb_att.synthesis import AtLeast, Fixed, FixedValue, Sum
from quimb_att.synthesis.closeness import closeness, nearest
from quimb_att.synthesis.table import Table

QUICK = {"n_trees": 1, "max_sweeps": 6, "max_bond": 16, "random_state": 0}
ZONES = np.array([f"zone {letter}" for letter in "abcdefghijkl"])


def trips(n, seed=0):
    rng = np.random.default_rng(seed)
    start = np.datetime64("2024-03-01", "s") + rng.integers(2_500_000, size=n)
    seconds, zone = rng.gamma(3, 200, n).astype(int), rng.integers(12, size=n)
    fare, card = (seconds / 40 + rng.gamma(4, 1, n)).round(2), rng.random(n) < 0.7
    tip, fee = (rng.random(n) * 8).round(2), rng.choice([0.3, 0.8], n)
    return pd.DataFrame(
        {
            "trip_id": rng.permutation(n) + 5000,
            "start": start.astype(str),
            "end": (start + seconds).astype(str),
            "rider": np.where(zone > 1, [f"R{i:x}Z{seed}" for i in range(n)], None),
            "fare": fare,
            "tip": tip,
            "total": (fare + tip + fee).round(2),
            "zone": ZONES[zone],
            "$side$": np.where(zone < 5, r"$\east$", "west"),
            "card": card,
            "points": np.where(card, rng.normal(-900, 9, n), np.nan),
        }
    )


REAL = trips(1500)


def seconds_of(rows):
    return (pd.to_datetime(rows.end) - pd.to_datetime(rows.start)).dt.total_seconds()


def assert_keeps_the_rules(rows):
    assert (seconds_of(rows) >= 0).all()
    assert set((rows.total - rows.fare - rows.tip).round(9)) <= {0.3, 0.8}
    assert (rows.total == rows.total.round(2)).all()
    assert ((rows["$side$"] == "west") == (rows.zone > "zone e")).all()
    assert (rows.points.isna() != rows.card).all()
    assert rows.fare.min() > 0


@pytest.fixture(scope="module")
def fitted():
    return att.BornTreeSynthesizer(**QUICK).fit(REAL)


def test_it_finds_the_rules_and_the_ids(fitted):
    assert fitted.ids_ == ["trip_id", "rider"]
    assert set(fitted.rules_) == {
        Sum("total", ("fare", "tip")),
        AtLeast("end", "start"),
        Fixed("$side$", "zone"),
        FixedValue("points", None, "card"),
    }


def test_rows_are_like_the_real_ones(fitted):
    rows = fitted.sample(4000, random_state=0)
    assert_keeps_the_rules(rows)
    assert rows.dtypes.equals(REAL.dtypes)
    assert abs(rows.isna().mean() - REAL.isna().mean()).max() < 0.03
    assert stats.ks_2samp(seconds_of(rows), seconds_of(REAL)).statistic < 0.05
    assert rows.fare.corr(seconds_of(rows)) > 0.9
    assert rows.merge(REAL, on=["start", "end"]).empty


def test_a_row_whose_difference_does_not_fit_is_drawn_again(fitted):
    assert (
        seconds_of(fitted.sample(60_000, random_state=1)).max()
        <= seconds_of(REAL).max()
    )


def test_ids_are_new_in_every_call_and_in_no_file(fitted, tmp_path):
    rows = pd.concat([REAL, fitted.sample(300), fitted.sample(300)])
    assert rows.trip_id.is_unique
    assert rows.rider.dropna().is_unique
    assert not rows.duplicated(["start", "end"]).any()
    assert "Z0" not in str(fitted._pack()[0])
    with pytest.raises(ValueError, match="'rider' holds ids"):
        fitted.sample(1, given={"rider": "R1Z0"})


@pytest.mark.parametrize(
    ("given", "obeys"),
    [
        ({"total": 25.3}, lambda rows: rows.total == 25.3),
        ({"total": slice(40, 41)}, lambda rows: rows.total.between(40, 41)),
        (
            {"fare": 20.0, "tip": {1.0, 2.0}},
            lambda r: r.tip.isin([1, 2]) & (r.fare == 20),
        ),
        ({"end": "2024-03-09T10:00:00"}, lambda r: r.end == "2024-03-09T10:00:00"),
        ({"end": slice("2024-03-09", "2024-03-09")}, lambda r: r.end.str[8:10] == "09"),
        ({"$side$": "west"}, lambda rows: rows["$side$"] == "west"),
        ({"points": None}, lambda rows: rows.points.isna()),
    ],
)
def test_evidence_and_rules_hold_together(fitted, given, obeys):
    rows = fitted.sample(300, given=given)
    assert len(rows) == 300
    assert obeys(rows).all()
    assert_keeps_the_rules(rows)


def test_evidence_that_breaks_a_rule_is_refused(fitted):
    with pytest.raises(ValueError, match='keeps the rule "end >= start"'):
        fitted.sample(5, given={"start": "2024-03-10", "end": "2024-03-09"})


def test_a_saved_synthesizer_goes_on_where_it_was(fitted, tmp_path):
    fitted.save(tmp_path / "trips.att")
    loaded, held = att.load(tmp_path / "trips.att"), trips(100, 1)
    assert loaded.rules_ == fitted.rules_
    pd.testing.assert_frame_equal(loaded.sample(50), fitted.sample(50))
    assert loaded.report(held) == fitted.report(held)
    assert loaded.sample(0).shape == (0, REAL.shape[1])


def test_rules_can_be_dropped_and_added():
    rng = np.random.default_rng(0)
    a, b = np.sort(rng.normal(size=(2, 500)), 0)
    frame = pd.DataFrame({"a": a, "b": b, "c": rng.normal(-1, 1, 500)})

    def sample(rules):
        return att.BornTreeSynthesizer(rules=rules, **QUICK).fit(frame).sample(3000)

    assert sample([]).eval("b < a").any()
    assert sample(["auto", AtLeast("b", "c")]).eval("b >= a and b >= c").all()
    with pytest.raises(TypeError, match="A rule is an AtLeast"):
        sample(["b >= a"])


def test_an_order_with_many_ties_leaves_the_other_columns_as_they_were():
    rng = np.random.default_rng(0)
    months, rate = rng.choice([1, 2, 9], 2000), rng.uniform(20, 90, 2000).round(2)
    frame = pd.DataFrame({"months": months, "rate": rate, "paid": months * rate})
    model = att.BornTreeSynthesizer(**QUICK).fit(frame)
    assert AtLeast("paid", "rate") in model.rules_
    rows = model.sample(5000)
    assert (rows.paid >= rows.rate).all()
    assert (rows.months == 1).mean() == pytest.approx((months == 1).mean(), abs=0.03)


@pytest.mark.parametrize("form", [pl.from_pandas, pa.Table.from_pandas])
def test_other_libraries_give_the_same_rows(form):
    real = REAL[:300].assign(start=lambda rows: pd.to_datetime(rows.start))
    own, other = (att.BornTreeSynthesizer(**QUICK).fit(x) for x in (real, form(real)))
    rows = other.sample(40)
    assert rows.schema == form(real).schema
    pd.testing.assert_frame_equal(rows.to_pandas(), own.sample(40), check_dtype=False)


def test_an_array_keeps_its_type_and_its_sum():
    parts = np.random.default_rng(0).poisson([40, 90], (400, 2))
    X = np.c_[parts, parts.sum(1) + parts[:, 0] % 2]
    rows = att.BornTreeSynthesizer(**QUICK).fit(X).sample(200)
    assert rows.dtype == X.dtype
    assert set(rows[:, 2] - rows[:, 0] - rows[:, 1]) == {0, 1}


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("customer_id", np.arange(200) // 3),
        ("userID", np.where(np.arange(200) % 9, np.arange(200.0), np.nan)),
        ("email", [f"p{i % 130}@example.org" for i in range(200)]),
        ("note", ["fine"] * 140 + [f"rang about order {i}" for i in range(60)]),
        ("key", pd.Categorical([f"key-{i}" for i in range(200)])),
    ],
)
def test_no_real_id_or_free_text_is_sampled(name, values):
    frame = pd.DataFrame({name: values, "x": np.arange(200) % 2})
    rows = att.BornTreeSynthesizer(**QUICK).fit(frame).sample(300)
    assert not set(rows[name].dropna()) & set(frame[name])


def test_the_user_has_the_last_word_on_ids():
    frame = pd.DataFrame({"shop_id": np.arange(100) % 10, "pin": np.arange(100) % 7})
    options = {"ids": ["pin"], "columns": {"shop_id": "categorical"}}
    rows = att.BornTreeSynthesizer(**QUICK, **options).fit(frame).sample(50)
    assert rows.shop_id.max() < 10 and rows.pin.min() > 6


def test_the_report_sees_a_shift_and_keeps_text_as_text(fitted):
    held = trips(1500, 1)
    fair, shifted = fitted.report(held), fitted.report(held.assign(tip=held.tip + 4))
    assert max(fair.columns.values()) < 0.07
    assert fair.closeness == pytest.approx(0.5, abs=0.06)
    assert set(fair.rules.values()) == {1}
    assert shifted.columns["tip"] == pytest.approx(0.5, abs=0.04)
    assert shifted.rules[Sum("total", ("fare", "tip"))] == 0
    assert shifted.fidelity < fair.fidelity - 0.05
    figure = fair.draw()
    figure.canvas.draw()
    assert any(ax.get_title().startswith("$side$") for ax in figure.axes)
    plt.close(figure)


@pytest.mark.parametrize("held_rows", [300, 2000, 6000])
def test_closeness_is_a_half_for_fresh_rows_and_one_for_copies(held_rows):
    rng = np.random.default_rng(0)
    schema = att.Schema.infer(rng.normal(size=(100, 5)))
    sizes = 2000, 2000, held_rows
    train, fresh, held = (Table(schema, rng.normal(size=(5, n))) for n in sizes)
    found = [closeness(nearest(p, train), nearest(p, held)) for p in (fresh, train)]
    assert found == pytest.approx([0.5, 1], abs=0.04)
