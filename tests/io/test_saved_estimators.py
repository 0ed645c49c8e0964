"""Estimators come back from a file whole."""

import datetime as dt
import functools
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal, assert_equal
from pandas.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import quimb_att as att
from quimb_att import gtn
from quimb_att.io.archive import read_archive, write_archive
from quimb_att.io.registry import KINDS, class_of, kind_of

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "size": RNG.normal(size=60),
        "colour": RNG.choice(["red", "blue"], 60),
        "grade": RNG.integers(3, size=60),
        "day": RNG.choice([dt.date(2024, 1, 1), dt.date(2024, 1, 2)], 60),
    }
)
HOLED = FRAME.assign(size=FRAME["size"].mask(FRAME["grade"] == 0))
LABELS = pd.Series(np.where(FRAME["size"] > 0, "big", "small"), name="kind")
BITS = RNG.integers(2, size=(60, 4))
QUICK = {"n_trees": 1, "max_sweeps": 1, "random_state": 0}


@pytest.fixture
def reloaded(tmp_path):
    def reload(model):
        model.save(tmp_path / "model")
        again = att.load(tmp_path / "model")
        assert type(again) is type(model)
        assert vars(again).keys() == vars(model).keys()
        return again

    return reload


def test_every_kind_is_its_classes_and_has_one_load():
    assert [kind_of(class_of(kind)) for kind in KINDS] == list(KINDS)
    assert gtn.load is att.load


@pytest.mark.parametrize("n_trees", [1, 2])
def test_a_density_keeps_its_parameters(reloaded, n_trees):
    columns = {
        "size": att.Bins(4),
        "colour": ["red", "blue", "green"],
        "day": {dt.date(2024, 1, day) for day in (1, 2, 3)},
        "grade": range(4),
        ...: "auto",
    }
    structure = (("size", "day"), ["colour", "grade"])
    fitted = att.BornTreeDensity(columns=columns, structure=structure, **QUICK)
    again = reloaded(fitted.set_params(n_trees=n_trees).fit(FRAME))
    assert again.get_params() == fitted.get_params()
    assert_array_equal(again.score_samples(HOLED), fitted.score_samples(HOLED))
    assert_frame_equal(again.sample(5, 0), fitted.sample(5, 0))
    assert clone(again).fit(FRAME).score(FRAME) == fitted.score(FRAME)


@pytest.mark.parametrize(
    ("X", "y"),
    [(HOLED, LABELS), (HOLED, BITS[:, 0] > 0), (BITS, LABELS.to_numpy(str))],
    ids=["text", "booleans", "arrays"],
)
def test_a_classifier_keeps_its_classes(reloaded, X, y):
    fitted = att.BornTreeClassifier(**QUICK).fit(X, y)
    again = reloaded(fitted)
    assert_array_equal(again.predict(X), fitted.predict(X), strict=True)
    assert_array_equal(again.predict_proba(X), fitted.predict_proba(X))


@pytest.mark.parametrize("bits", [np.random.MT19937, np.random.PCG64])
def test_an_imputer_goes_on_with_its_random_state(reloaded, bits):
    options = QUICK | {"random_state": np.random.RandomState(bits(0))}
    fitted = att.BornTreeImputer(strategy="sample", columns=np.arange(2), **options)
    again = reloaded(fitted.set_output(transform="pandas").fit(BITS))
    assert_equal(again.columns, [0, 1])
    holed = np.where(np.eye(60, 4), np.nan, BITS)
    assert_frame_equal(again.transform(holed), fitted.transform(holed))
    assert again.random_state.rand() == fitted.random_state.rand()


def test_an_imputer_keeps_the_order_of_its_columns(reloaded):
    numbered = HOLED.set_axis([3, 1, 0, 2], axis=1)
    fitted = att.BornTreeImputer(**QUICK).fit(numbered)
    found = reloaded(fitted).transform(numbered[[0, 1, 2, 3]])
    assert_frame_equal(found, fitted.transform(numbered))


def test_what_cannot_be_saved_leaves_no_file(tmp_path):
    with pytest.raises(NotFittedError):
        att.BornTreeDensity().save(tmp_path / "model")
    fitted = att.BornTreeDensity(**QUICK).fit(BITS).set_params(columns=object())
    with pytest.raises(TypeError, match="columns cannot be saved"):
        fitted.save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_a_structure_that_can_be_saved_can_be_loaded(reloaded):
    fitted = att.BornTreeDensity(**QUICK).fit(BITS)
    fitted.structure = functools.reduce(lambda *pair: pair, range(201))
    assert reloaded(fitted).structure == fitted.structure
    with pytest.raises(TypeError, match="write a chain as one tuple"):
        reloaded(fitted.set_params(structure=(fitted.structure, 201)))


@pytest.mark.parametrize(
    ("group", "name", "value", "message"),
    [
        ("fitted", "classes_", {"objects": [1, 2, 3]}, "not its model's"),
        ("fitted", "n_features_in_", 10**9, "not its model's"),
        ("fitted", "feature_names_in_", {"objects": ["a"]}, "1 names for 4"),
        ("model", "shape", [10**5, 10**5], "low is float64 of shape"),
        ("params", "features", {"part": {"kind": "Popen"}}, "lacks 'Popen'"),
    ],
)
def test_an_edited_estimator_is_refused(tmp_path, group, name, value, message):
    gtn.MPSClassifier(2, epochs=1, random_state=0).fit(BITS, LABELS).save(
        tmp_path / "m"
    )
    kind, header, arrays = read_archive(tmp_path / "m")
    header[group][name] = value
    write_archive(tmp_path / "m", kind, header, arrays)
    with pytest.raises(ValueError, match=message):
        att.load(tmp_path / "m")


def test_only_an_estimators_file_imports_scikit_learn(tmp_path):
    fitted = att.BornTreeDensity(**QUICK).fit(BITS)
    fitted.save(tmp_path / "density")
    fitted.model_.save(tmp_path / "tree")
    gtn.mps(2, 2, seed=0).save(tmp_path / "gtn")
    script = """
import sys, quimb_att as att
for name in ("tree", "gtn", "density"):
    att.load(f"{sys.argv[1]}/{name}")
    print("sklearn" in sys.modules)
"""
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path])
    assert output.split() == [b"False", b"False", b"True"]
