"""Strange rows score low whatever their holes, and the strange cell is named."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import quimb_att as att


def people(n, seed):
    rng = np.random.default_rng(seed)
    height, city = rng.normal(170, 10, n), rng.integers(6, size=n)
    return pd.DataFrame(
        {
            "height": height,
            "reach": 1.3 * height + rng.normal(0, 2, n),
            "savings": rng.normal(0, 1e6, n),
            "city": np.array(list("abcdef"))[city],
            "country": np.where(city < 3, "north", "south"),
            "pet": rng.choice(["cat", "dog", "none"], n),
        }
    )


@pytest.fixture(scope="module")
def detector():
    return att.BornTreeOutlierDetector(n_trees=1, random_state=0).fit(people(2000, 0))


def test_few_ordinary_rows_are_flagged_whatever_their_holes(detector):
    rows = people(3000, 1)
    whole = detector.score_samples(rows)
    assert 0.001 < (detector.predict(rows) < 0).mean() < 0.03
    scattered = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.3)
    for holed in scattered, rows.drop(columns="savings"), rows.assign(reach=np.nan):
        found = np.quantile([whole, detector.score_samples(holed)], [0.1, 0.5], axis=1)
        assert np.ptp(found, axis=1).max() < 0.25
        assert (detector.predict(holed) < 0).mean() < 0.04
    assert detector.score_samples(rows[:1].mask(rows[:1].notna())) == 0


@pytest.mark.parametrize(
    ("cells", "suspects"),
    [
        ({"height": 155.0, "reach": 240.0}, {"height", "reach"}),
        ({"city": "a", "country": "south"}, {"city", "country"}),
        ({"savings": 9e6}, {"savings"}),
        ({"pet": "yak"}, {"pet"}),
    ],
)
def test_a_fault_is_flagged_and_named(detector, cells, suspects):
    rows = people(50, 2).assign(**cells).set_axis(range(100, 150))
    assert (detector.predict(rows) < 0).mean() > 0.9
    named = detector.explain(rows, top=len(suspects))
    assert named.index.unique().equals(rows.index)
    assert set(named["column"]) == suspects
    assert (named["value"] == named["column"].map(cells)).all()


def test_the_expected_value_is_the_conditional_one(detector):
    row = people(1, 0).assign(height=160.0, reach=240.0, pet=None)
    lines = detector.explain(pl.from_pandas(row), top=9).set_index("column")
    assert len(lines) == 5 and lines["surprise"].is_monotonic_decreasing
    assert lines["expected"]["reach"] == pytest.approx(1.3 * 160, abs=2)
    assert lines["expected"]["country"] == row.country[0]


def test_a_rare_value_near_common_ones_is_less_strange_than_a_far_one():
    rng = np.random.default_rng(0)
    X = np.where(rng.random((600, 2)) < 0.6, 0, rng.gamma(2, 1, (600, 2)))
    model = att.BornTreeOutlierDetector(n_trees=1, random_state=0).fit(X)
    near, far = model.score_samples([[0.3, 0.3], [0, 9]])
    assert far < model.offset_ < near


def test_a_fault_among_the_training_rows_is_found():
    rows = people(200, 0)
    rows.loc[rows.height.idxmin(), "reach"] = rows.reach.quantile(0.9)
    model = att.BornTreeOutlierDetector(random_state=0).fit(rows)
    assert rows.height.idxmin() in model.score_samples(rows).argsort()[:2]
    assert model.explain(rows[:0]).empty


def test_contamination_is_the_share_flagged_and_survives_saving(tmp_path):
    rows = people(200, 0)
    model = att.BornTreeOutlierDetector(contamination=0.1, n_trees=1, random_state=0)
    assert (model.fit_predict(rows) < 0).sum() == 20
    model.save(tmp_path / "detector.att")
    loaded = att.load(tmp_path / "detector.att")
    assert (loaded.decision_function(rows) == model.decision_function(rows)).all()
    assert loaded.explain(rows[:3]).equals(model.explain(rows[:3]))
    with pytest.raises(ValueError, match="contamination must be"):
        model.set_params(contamination=0.7).fit(rows)
