"""Predictions against the known conditional, with and without holes."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import quimb_att as att

ONE = {"n_trees": 1, "random_state": 0}


def spreading(n, seed):
    """``y`` is normal about ``2 x``, with a deviation of 1 or 3."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.uniform(-2, 2, n), "wide": rng.random(n) < 0.5})
    return X, (2 * X.x + (1 + 2 * X.wide) * rng.normal(size=n)).rename("y")


@pytest.fixture(scope="module")
def regressor():
    return att.BornTreeRegressor(n_trees=2, random_state=0).fit(*spreading(4000, 0))


def test_means_and_quantiles_are_near_the_truth(regressor):
    X, y = spreading(2000, 1)
    assert abs(regressor.predict(X) - 2 * X.x).mean() < 0.2
    found = regressor.predict_quantiles(X)
    truth = stats.norm.ppf([[0.05], [0.5], [0.95]], 2 * X.x, 1 + 2 * X.wide).T
    assert abs(found - truth).mean() < 0.3
    assert 0.87 < y.between(found[:, 0], found[:, 2]).mean() < 0.93


def test_a_hidden_feature_is_summed_out(regressor):
    X, _ = spreading(200, 1)
    assert abs(regressor.predict(X.assign(x=np.nan))).max() < 0.3
    assert abs(regressor.predict(X[["x"]]) - 2 * X.x).mean() < 0.2


@pytest.mark.parametrize("row", [{"x": 0.7, "wide": True}, {"x": -1.0}])
def test_a_quantile_has_its_share_of_the_model_below_it(regressor, row):
    shares, frame = [0, 0.1, 0.5, 0.77, 1], pd.DataFrame([row])
    evidence = row | {"x": slice(row["x"], row["x"] + 1e-9)}
    below = [
        regressor.model_.probability(evidence | {"y": slice(None, value)})
        for value in regressor.predict_quantiles(frame, shares)[0]
    ]
    assert_allclose(
        below / np.float64(regressor.model_.probability(evidence)), shares, atol=2e-3
    )
    assert regressor.predict_quantiles(frame, 0.5).shape == (1,)
    with pytest.raises(ValueError, match="quantiles must lie from 0 to 1"):
        regressor.predict_quantiles(frame, [5, 95])


def test_a_target_of_few_values_has_them_as_quantiles(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(2000, 2))
    y = 10 * X[:, 0] + rng.choice([0, 1, 5], 2000, p=[0.3, 0.5, 0.2])
    att.BornTreeRegressor(**ONE).fit(X, y).save(tmp_path / "model.att")
    model = att.load(tmp_path / "model.att")
    assert model.predict_quantiles([[1, 0]], [0.2, 0.5, 0.9]).tolist() == [[10, 11, 15]]
    assert_allclose(model.predict([[0, 0], [np.nan, 1]]), [1.5, 6.5], atol=0.4)


@pytest.mark.parametrize("kind", [att.BornTreeClassifier, att.BornTreeRegressor])
@pytest.mark.parametrize("form", [pd.DataFrame, np.array])
def test_only_holes_that_inform_are_learned_from(kind, form):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1500)
    X = pd.DataFrame(rng.normal(size=(1500, 2)), columns=["test", "other"])
    X = X.mask(rng.random(X.shape) < np.c_[0.1 + 0.8 * y, np.full(1500, 0.3)])
    model = kind(**ONE).fit(form(X), y)
    valued = [column.holes_are_values for column in model.model_.schema.columns]
    assert valued == [True, False, False]
    rows = form(pd.DataFrame({"test": [np.nan, 0], "other": [0, np.nan]}))
    classifies = kind is att.BornTreeClassifier
    found = model.predict_proba(rows)[:, 1] if classifies else model.predict(rows)
    assert_allclose(found, [0.9, 0.1], atol=0.05)


def test_held_rows_set_the_intervals_of_a_poor_model():
    X, y = spreading(12_000, 0)
    y = 2 * X.x + 0.02 * (y - 2 * X.x)
    model = att.BornTreeRegressor(max_sweeps=2, **ONE).fit(X[:9000], y[:9000])
    low, high = model.predict_quantiles(X[9000:], [0.25, 0.75]).T
    assert y[9000:].between(low, high).mean() == pytest.approx(0.5, abs=0.06)
