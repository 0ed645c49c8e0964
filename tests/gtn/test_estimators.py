"""The scikit-learn classifiers, on the inputs that users have."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_digits, load_wine
from sklearn.utils.estimator_checks import estimator_checks_generator

from quimb_att import gtn

X, Y = load_digits(return_X_y=True)
PIXELS = np.round(X * 255 / 16).astype(np.uint8).reshape(-1, 8, 8)
NAMES = np.array([f"digit {y}" for y in Y])
CLASSES = [gtn.MPSClassifier, gtn.SBSClassifier, gtn.EPSClassifier]


@pytest.mark.parametrize("cls", CLASSES)
def test_scikit_learns_contract(cls):
    estimator = cls(3, epochs=3, random_state=0)
    checks = [
        check
        for _, check in estimator_checks_generator(estimator)
        # That one needs SciPy's array API switched on before it is imported.
        if "array_api" not in repr(check)
    ]
    assert len(checks) > 40
    for check in checks:
        check(estimator)


@pytest.mark.parametrize("cls", CLASSES)
def test_raw_pixels_and_string_labels_survive_a_file(cls, tmp_path):
    fitted = cls(6, epochs=3, random_state=0).fit(PIXELS[::3], NAMES[::3])
    assert fitted.score(PIXELS[1::3], NAMES[1::3]) > 0.88
    fitted.save(tmp_path / "model")
    loaded = gtn.load(tmp_path / "model")
    assert loaded.get_params() == fitted.get_params()
    assert loaded.history_ == fitted.history_
    np.testing.assert_array_equal(loaded.predict(PIXELS), fitted.predict(PIXELS))
    flat = PIXELS[:9].reshape(9, 64)
    np.testing.assert_array_equal(
        loaded.predict_proba(flat), fitted.predict_proba(PIXELS[:9])
    )
    with pytest.raises(ValueError, match=f"holds a 'gtn.{cls.__name__}'"):
        gtn.GTN.load(tmp_path / "model")


def test_settings_of_numpy_and_torch_types_survive_a_file(tmp_path):
    settings = {"shared": np.False_, "device": torch.device("cpu"), "epochs": 1}
    fitted = gtn.EPSClassifier(np.int64(2), **settings).fit(PIXELS[:40], Y[:40])
    fitted.save(tmp_path / "model")
    loaded = gtn.load(tmp_path / "model")
    assert (loaded.shared, loaded.device) == (False, "cpu")
    np.testing.assert_array_equal(loaded.predict(PIXELS), fitted.predict(PIXELS))


def test_pixels_on_either_scale_give_one_model_but_do_not_mix():
    raw, unit = (
        gtn.MPSClassifier(3, epochs=1, random_state=0).fit(x[:99], Y[:99])
        for x in (PIXELS, PIXELS / 255)
    )
    np.testing.assert_allclose(
        raw.predict_proba(PIXELS), unit.predict_proba(PIXELS / 255), atol=1e-3
    )
    with pytest.raises(ValueError, match="multiply them by 255"):
        raw.predict(PIXELS / 255)
    with pytest.raises(ValueError, match="1 / 255"):
        unit.predict(PIXELS)


def test_a_frame_with_unlike_columns(tmp_path):
    frame, y = load_wine(return_X_y=True, as_frame=True)
    frame["stamp"] = 1.7e9 + np.random.default_rng(0).random(len(y))
    y = y.map({0: "barolo", 1: "grignolino", 2: "barbera"})
    features = gtn.LearnedFeatures(bins=6)
    fitted = gtn.MPSClassifier(4, features=features, epochs=20, random_state=0)
    fitted.fit(frame[::2], y[::2]).save(tmp_path / "model")
    loaded = gtn.MPSClassifier.load(tmp_path / "model")
    assert loaded.features == features
    assert loaded.score(frame[1::2], y[1::2]) > 0.9
    with pytest.raises(ValueError, match="feature names"):
        loaded.predict(pd.DataFrame(frame.to_numpy(), columns=frame.columns[::-1]))


def test_a_small_signal_on_a_large_offset():
    signal = np.random.default_rng(0).random((200, 2))
    x, y = 1.7e9 + signal, signal[:, 0] > 0.5
    assert gtn.MPSClassifier(2, epochs=8, random_state=0).fit(x, y).score(x, y) > 0.9


@pytest.mark.parametrize(
    ("row", "options", "shape", "channels"),
    [
        ((7,), {}, (7,), 1),
        ((64,), {}, (8, 8), 1),
        ((12,), {"image_shape": (2, 3)}, (2, 3), 2),
        ((4, 5, 3), {}, (4, 5), 3),
        ((6, 4), {"sequences": True}, (6,), 4),
    ],
)
def test_rows_become_sites(row, options, shape, channels):
    x = np.random.default_rng(0).random((8, *row))
    fitted = gtn.SBSClassifier(2, epochs=1, **options).fit(x, np.arange(8) % 2)
    space = fitted.model_.architecture.space
    assert (space.shape, space.dim) == (shape, channels)


def test_own_validation_rows():
    fitted = gtn.MPSClassifier(3, epochs=1, random_state=0)
    fitted.fit(X[:99], NAMES[:99], X_val=X[99:200], y_val=NAMES[99:200])
    assert fitted.history_[0].valid_accuracy == fitted.score(X[99:200], NAMES[99:200])


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (np.where(np.eye(4), np.nan, 0), [0, 1, 0, 1], "NaN"),
        (np.ma.masked_equal(np.eye(4), 1), [0, 1, 0, 1], "masked"),
        (np.eye(4), [1, 1, 1, 1], "one class"),
        (np.zeros((2, 3, 9, 9)), [0, 1], "channels first"),
    ],
)
def test_a_failed_fit_keeps_the_earlier_model(x, y, message):
    fitted = gtn.MPSClassifier(2, epochs=1).fit(X[:30], NAMES[:30])
    before = fitted.predict(X)
    with pytest.raises(ValueError, match=message):
        fitted.fit(x, y)
    np.testing.assert_array_equal(fitted.predict(X), before)


def test_ctrl_c_reaches_the_caller_and_changes_nothing(monkeypatch):
    step, steps = torch.optim.AdamW.step, itertools.count(1)

    def interrupted(optimiser):
        if next(steps) % 9 == 0:
            raise KeyboardInterrupt
        step(optimiser)

    fitted = gtn.MPSClassifier(2, epochs=5, random_state=0).fit(X[:30], NAMES[:30])
    before = pickle.dumps(fitted)
    monkeypatch.setattr(torch.optim.AdamW, "step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fitted.fit(X[:30, :9], Y[:30] % 2)
    with pytest.raises(KeyboardInterrupt):
        fitted.model_.fit(X[:30], Y[:30])
    assert pickle.dumps(fitted) == before
