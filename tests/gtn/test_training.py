"""Training: what it learns, when it stops, and how it fails."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits

from quimb_att import gtn
from quimb_att.gtn.layers import Dropout
from quimb_att.gtn.training import hold_out

X, Y = load_digits(return_X_y=True)
X = X.reshape(-1, 8, 8) / 16
TEST = np.arange(len(Y)) % 3 == 0
BALANCED = [(2 * i, 2 * i + 1) for i in range(63)]


@pytest.mark.parametrize(
    ("model", "backend"),
    [
        (gtn.mps((8, 8), 10, seed=0), "torch"),
        (gtn.mps((8, 8), 10, seed=0), "jax"),
        (gtn.sbs((8, 8), 10, 6, strings="rows_columns", seed=0), "torch"),
        (gtn.sbs((8, 8), 10, 6, features=gtn.ConvFeatures((8,)), seed=0), "torch"),
        (gtn.eps((8, 8), 10, 6, seed=0), "torch"),
        (gtn.eps((8, 8), 10, strings=None, seed=0), "torch"),
        (gtn.GTN((8, 8), 10, gtn.Tree(BALANCED), seed=0), "torch"),
        (gtn.rbm((8, 8), 10, 64, seed=0), "torch"),
    ],
    ids=str,
)
def test_every_layout_learns_digits(model, backend):
    model.fit(X[~TEST], Y[~TEST], epochs=4, seed=0, backend=backend)
    assert np.mean(model.predict(X[TEST]) == Y[TEST]) > 0.9


def test_learned_features_solve_what_the_fixed_map_cannot():
    x = np.random.default_rng(0).random((1500, 2))
    y = (4 * x).astype(int).sum(axis=1) % 2
    accuracy = {}
    for features in ("trig", "learned"):
        model = gtn.mps(2, 2, bond_dim=2, features=features, seed=0)
        model.fit(x[:1000], y[:1000], epochs=15, seed=0)
        accuracy[features] = np.mean(model.predict(x[1000:]) == y[1000:])
    assert accuracy["trig"] < 0.65
    assert accuracy["learned"] > 0.97


def test_defaults_are_stable_at_784_sites_in_float32():
    large = np.kron(X[:700, :7, 1:], np.ones((4, 4)))
    model = gtn.sbs((28, 28), 10, seed=0).fit(large[:499], Y[:499], epochs=2, seed=0)
    assert model.scores(large).dtype == np.float32
    assert np.mean(model.predict(large[499:]) == Y[499:700]) > 0.8
    extremes = np.stack([np.zeros((28, 28)), np.ones((28, 28)), np.full((28, 28), 8)])
    np.testing.assert_allclose(model.predict_proba(extremes).sum(axis=1), 1, 1e-6)


def test_a_seed_fixes_the_result():
    a, b, c = (
        gtn.mps(64, 10, 3, seed=0).fit(X[:99].reshape(99, 64), Y[:99], epochs=1, seed=s)
        for s in (1, 1, 2)
    )
    np.testing.assert_array_equal(a.params["head_sites"], b.params["head_sites"])
    assert not np.array_equal(a.params["head_sites"], c.params["head_sites"])


def test_validation_stops_early_and_keeps_the_best_epoch():
    noise = np.random.default_rng(0).integers(10, size=300)
    model = gtn.mps((8, 8), 10, seed=0)
    valid = X[100:300], noise[100:]
    model.fit(X[:100], noise[:100], valid=valid, epochs=50, patience=2, seed=0)
    assert len(model.history) < 30
    brier = np.sum((model.predict_proba(valid[0]) - np.eye(10)[valid[1]]) ** 2) / 200
    assert brier == pytest.approx(min(e.valid_brier for e in model.history), 1e-4)


def test_max_time_a_callback_and_the_progress_bar(capsys):
    model = gtn.mps((8, 8), 10, 2, seed=0)
    assert len(model.fit(X, Y, max_time=1e-9).history) == 1
    model.fit(X[:50], Y[:50], callback=lambda epoch: True, progbar=True)
    assert len(model.history) == 1
    assert "loss=" in capsys.readouterr().err


def test_a_rate_that_diverges_lowers_itself():
    model = gtn.sbs((8, 8), 10, 6, seed=0)
    model.fit(X[:480], Y[:480], learning_rate=1.0, epochs=10, seed=0)
    assert model.history[0].loss > np.log(10)
    assert np.mean(model.predict(X[:480]) == Y[:480]) > 0.9


def test_dropout_replaces_a_tensor_by_the_identity():
    model = gtn.mps(4, 2, 3, dtype="float64", seed=0)
    x = np.random.default_rng(0).random((3, 4))
    drop_all = Dropout(0.5, lambda shape: np.zeros(shape, bool))
    dropped = model.architecture.scores(
        model.params | model.statistics, x[..., None], drop_all
    )
    model.params["head_sites"][:] = 0
    np.testing.assert_allclose(dropped, model.scores(x))
    mask = Dropout.from_rng(0.2, np.random.default_rng(0)).keep((100, 100))
    assert mask.mean() == pytest.approx(0.8, abs=0.02)


def test_a_rare_class_stays_in_the_training_rows():
    y = np.repeat([0, 1], [600, 3])
    train, valid = hold_out((np.arange(603), y), 0.1, np.random.default_rng(0))
    assert (train[1].sum(), len(valid[1])) == (3, 60)
    assert sorted([*train[0], *valid[0]]) == list(range(603))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": Y + 1}, "0 to 9"),
        ({"y": Y[:5]}, "labels of shape"),
        ({"epochs": 0}, "epochs"),
        ({"dropout": 1}, "dropout"),
        ({"learning_rate": np.nan}, "learning_rate"),
        ({"backend": "numpy"}, "backend"),
        ({"valid": (X * 255, Y)}, r"fitted on values in \[0, 1\]"),
    ],
)
def test_a_bad_fit_changes_nothing(options, message):
    model = gtn.mps((8, 8), 10, 2, seed=0)
    before = model.scores(X[:3])
    with pytest.raises(ValueError, match=message):
        model.fit(**{"x": X, "y": Y} | options)
    np.testing.assert_array_equal(model.scores(X[:3]), before)


@pytest.mark.parametrize(("backend", "missing"), [("torch", "torch"), ("jax", "optax")])
def test_a_missing_backend_names_its_extra(backend, missing, monkeypatch):
    monkeypatch.setitem(sys.modules, missing, None)
    with pytest.raises(ImportError, match=rf"quimb-att\[{backend}\]"):
        gtn.mps((8, 8), 10).fit(X, Y, backend=backend)


def test_predicting_imports_no_extra():
    code = (
        "import sys; from quimb_att import gtn; gtn.rbm(2, 2).predict([[0, 1]]);"
        "print(*{'torch', 'jax', 'sklearn', 'pgmpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""


def test_the_module_trains_the_layers_before_it():
    torch.manual_seed(0)
    head = gtn.GTNModule(gtn.sbs(4, 10, 4, channels=3, seed=0), dropout=0.1)
    net = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 12), head)
    start = net[1].weight.detach().clone()
    x, y = torch.tensor(X[:200]).float(), torch.tensor(Y[:200])
    optimiser = torch.optim.Adam(net.parameters(), 0.02)
    for _ in range(80):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(net(x), y).backward()
        optimiser.step()
    assert not torch.equal(net(x), net(x))
    net.eval()
    assert (net(x).argmax(dim=1) == y).float().mean() > 0.9
    assert (net[1].weight - start).abs().max() > 0.1
    with torch.no_grad():
        np.testing.assert_allclose(head.to_gtn().scores(net[:2](x)), net(x), atol=1e-3)


def test_ten_thousand_sites_train_at_the_default_rate():
    digits = load_digits()
    x, y = np.kron(digits.images[:700] / 16, np.ones((13, 13))), digits.target[:700]
    classifier = gtn.SBSClassifier(bond_dim=6, epochs=1, random_state=0)
    assert classifier.fit(x[:500], y[:500]).score(x[500:], y[500:]) > 0.6
