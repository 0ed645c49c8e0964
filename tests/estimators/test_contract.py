"""The estimators keep scikit-learn's contract and give the model's exact answers."""

import pickle

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from enumeration import conditioned, dense_table, observed, summed_to
from scipy import stats
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from quimb_att import datasets, estimators
from quimb_att.estimators import BornTreeClassifier, BornTreeDensity, BornTreeImputer
from quimb_att.search.walk import Walk

QUICK = {"n_trees": 1, "max_bond": 4, "max_sweeps": 3, "random_state": 0}

EXCEPTIONS = {
    "check_sample_weight_equivalence_on_dense_data": (
        "Bins and the validation split follow the rows, so a weighted row and its "
        "copies give the same model only on average."
    ),
}


@pytest.mark.parametrize("name", estimators.__all__)
def test_the_scikit_learn_contract(name):
    kind = getattr(estimators, name)
    results = check_estimator(
        kind(**QUICK), expected_failed_checks=EXCEPTIONS, on_skip=None, on_fail=None
    )
    failed = {
        r["check_name"]: r["exception"] for r in results if r["status"] == "failed"
    }
    assert not failed
    assert sum(result["status"] == "passed" for result in results) > 35


def pets(n, seed=0):
    """A class, and features that are independent given it."""
    rng = np.random.default_rng(seed)
    dog = rng.random(n) < 0.4
    features = {
        "sound": np.where(dog ^ (rng.random(n) < 0.1), "woof", "meow"),
        "kilos": rng.normal(10 + 2.0 * dog),
        "chip": rng.random(n) < 0.5,
    }
    return pd.DataFrame(features), pd.Series(np.where(dog, "dog", "cat"), name="pet")


@pytest.fixture(scope="module")
def classifier():
    return BornTreeClassifier(n_trees=2, random_state=0).fit(*pets(4000))


def test_probabilities_are_near_bayes_rule(classifier):
    X, _ = pets(500, seed=1)
    odds = np.log(0.4 / 0.6) + np.where(X["sound"] == "woof", 1, -1) * np.log(9)
    hidden = classifier.predict_proba(X.assign(kilos=np.nan))[:, 1]
    np.testing.assert_allclose(hidden, stats.logistic.cdf(odds), atol=0.04)
    truth = stats.logistic.cdf(odds + 2 * (X["kilos"] - 11))
    assert abs(classifier.predict_proba(X)[:, 1] - truth).mean() < 0.03


def test_probabilities_are_the_models_conditional(classifier):
    row = pd.DataFrame({"chip": [None], "kilos": [11.2], "sound": ["woof"]})
    exact = classifier.model_.marginal(["pet"], given={"kilos": 11.2, "sound": "woof"})
    np.testing.assert_allclose(classifier.predict_proba(row)[0], exact, atol=1e-5)
    assert classifier.predict(pl.from_pandas(row)).tolist() == ["dog"]


def test_an_unseen_label_is_a_missing_cell(classifier):
    X = pets(3)[0]
    moo, hole = (X.assign(sound=["woof", s, "meow"]) for s in ("moo", None))
    np.testing.assert_array_equal(
        classifier.predict_proba(moo), classifier.predict_proba(hole)
    )


@pytest.mark.parametrize("form", [bool, np.uint8, "spins"])
@pytest.mark.parametrize("classes", [[False, True], [-5, 7], ["no", "yes"]])
def test_bits_with_any_kind_of_class(form, classes):
    bits = np.random.default_rng(0).integers(2, size=(200, 3))
    X = 2 * bits - 1 if form == "spins" else bits.astype(form)
    y = np.array(classes)[bits[:, 1]]
    fitted = pickle.loads(pickle.dumps(BornTreeClassifier(**QUICK).fit(X, y)))
    np.testing.assert_array_equal(fitted.predict(X), y, strict=True)


def test_weights_tilt_the_classes():
    X, y = pets(4000)
    weights = np.where(y == "dog", 9, 1)
    fitted = BornTreeClassifier(**QUICK).fit(X, y, sample_weight=weights)
    prior = fitted.predict_proba(pd.DataFrame(None, [0], X.columns))[0, 1]
    assert prior == pytest.approx(np.average(y == "dog", weights=weights), abs=0.03)


def test_a_missing_class_is_refused():
    X, y = pets(10)
    with pytest.raises(ValueError, match=r"y is missing.*row 3"):
        BornTreeClassifier().fit(X, y.mask(y.index == 3))


def test_a_grid_search_finds_that_bonds_help():
    spins = datasets.ising_ring(6, 1500, seed=0)
    search = GridSearchCV(
        BornTreeDensity(n_trees=1, random_state=0), {"max_bond": [1, 4]}, cv=2
    )
    search.fit(spins)
    assert search.best_params_ == {"max_bond": 4}
    truth = datasets.ising_ring_log_prob(spins).mean()
    assert search.best_score_ == pytest.approx(truth, abs=0.15)
    samples = search.best_estimator_.sample(50, random_state=0, given={2: -1})
    assert set(samples.flat) == {-1, 1}
    assert (samples[:, 2] == -1).all()


def test_a_count_above_the_training_range_has_a_score():
    counts = np.random.default_rng(0).poisson(2, size=(200, 2))
    scores = BornTreeDensity(**QUICK).fit(counts).score_samples([[2, 2], [2, 99]])
    assert -np.inf < scores[1] < scores[0] - 10


def test_the_imputer_finds_the_conditional_mean():
    rng = np.random.default_rng(0)
    full = rng.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 3000)
    X = np.ma.masked_array(full, rng.random(full.shape) < 0.2)
    filled = BornTreeImputer(random_state=0).fit_transform(X)
    np.testing.assert_array_equal(filled[~X.mask], full[~X.mask])
    rows = X.mask[:, 0] & ~X.mask[:, 1]
    assert np.std(filled[rows, 0] - 0.9 * full[rows, 1]) < 0.25


def test_the_imputer_in_a_pipeline():
    X, y = pets(600)
    X = X.assign(sound=1.0 * (X["sound"] == "woof"), chip=1.0 * X["chip"])
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.2)
    steps = BornTreeImputer(**QUICK), StandardScaler(), LogisticRegression()
    pipeline = clone(make_pipeline(*steps)).set_output(transform="pandas").fit(X, y)
    assert pipeline.score(X, y) > 0.85
    np.testing.assert_array_equal(
        pipeline.predict(X.iloc[:, ::-1]), pipeline.predict(X)
    )


def test_a_bad_strategy_is_refused_before_training():
    with pytest.raises(ValueError, match="strategy must be"):
        BornTreeImputer(strategy="median").fit([[0, 1]])


@pytest.mark.parametrize("n_trees", [1, 2])
def test_class_probabilities_equal_the_dense_conditional(n_trees):
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(300, 5))
    y = np.where(rng.random(300) < 0.8, X[:, 0] + X[:, 3], rng.integers(3, size=300))
    model = BornTreeClassifier(n_trees=n_trees, max_sweeps=2, random_state=0)
    table = dense_table(model.fit(X, y).model_)
    rows = np.where(rng.random((40, 5)) < 0.2, np.nan, X[:40])
    rows[0] = np.nan
    joint = np.array([summed_to(conditioned(table, observed(r)), [5]) for r in rows])
    assert np.allclose(model.predict_proba(rows), joint / joint.sum(1, keepdims=True))


KINDS = [BornTreeDensity, BornTreeClassifier, BornTreeImputer]


def answer(model, X):
    names = ("predict_proba", "transform", "score_samples")
    return next(getattr(model, name) for name in names if hasattr(model, name))(X)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_trees", [1, 2])
@pytest.mark.parametrize("fault", [KeyboardInterrupt, ValueError])
def test_a_refit_that_fails_raises_and_leaves_the_estimator(
    kind, n_trees, fault, monkeypatch
):
    X, y = pets(200)
    model = kind(**QUICK | {"n_trees": n_trees}).fit(X, y)
    before = dict(vars(model))

    def step(*_):
        raise fault

    monkeypatch.setattr(Walk, "step", step)
    with pytest.raises(fault):
        model.fit(X.assign(legs=X.chip), y.str.upper())
    assert vars(model).keys() == before.keys()
    assert all(value is before[name] for name, value in vars(model).items())


@pytest.mark.parametrize("fit_on", [pd.DataFrame, np.array])
def test_the_imputer_matches_numbered_columns_by_name(fit_on):
    frame = pd.DataFrame(
        np.random.default_rng(0).integers(2, size=(100, 3)) + 10.0 * np.arange(3)
    )
    model = BornTreeImputer(**QUICK).set_output(transform="pandas").fit(fit_on(frame))
    filled = model.transform(frame.mask(frame % 10 == 1)[[2, 0, 1]])
    assert (filled.mean() // 10).tolist() == [0, 1, 2]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "form", [pa.RecordBatch.from_pandas, nw.from_native, pl.from_pandas]
)
def test_any_librarys_columns_are_matched_by_name(kind, form):
    X, y = pets(200)
    model = kind(**QUICK).fit(form(X), y)
    other = X[["chip", "sound", "kilos"]].rename(columns={"sound": "sound "})
    found, expected = answer(model, form(other)), answer(model, X)
    if kind is BornTreeImputer:
        found, expected = nw.from_native(found).rows(), nw.from_native(expected).rows()
    np.testing.assert_array_equal(found, expected)
