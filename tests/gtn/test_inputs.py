"""Frames are read by name, and no backend changes a value."""

import functools

import dask.dataframe as dd
import jax
import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.overrides import TorchFunctionMode

import quimb_att as att
from quimb_att import gtn

X = np.random.default_rng(0).random((40, 3))
Y = (X[:, 0] > 0.5).astype(int)
FRAME = pd.DataFrame(X, columns=list("abc"))
LIBRARIES = {
    "pandas": lambda frame: frame,
    "numbered": lambda frame: frame.rename(columns={"a": 2, "b": 0, "c": 1}),
    "polars": pl.from_pandas,
    "arrow": pa.Table.from_pandas,
    "batch": pa.RecordBatch.from_pandas,
    "narwhals": nw.from_native,
    "dask": dd.from_pandas,
}
FIT = {"epochs": 1, "seed": 0}


@pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)
def test_a_model_matches_columns_by_name(convert, tmp_path):
    frame, shuffled = convert(FRAME), convert(FRAME[list("cab")])
    plain = gtn.mps(3, 2, 2, seed=0).fit(X, Y, valid=(X, Y), **FIT)
    gtn.mps(3, 2, 2, seed=0).fit(frame, Y, valid=(shuffled, Y), **FIT).save(
        tmp_path / "m"
    )
    model = att.load(tmp_path / "m")
    assert_allclose(model.scores(shuffled), plain.scores(X), atol=1e-6)
    assert_allclose(model.apply(model.params, shuffled), plain.scores(X), atol=1e-6)
    model.fit(shuffled, Y, **FIT)
    assert_allclose(model.scores(X), plain.fit(X, Y, **FIT).scores(X), atol=1e-5)
    with pytest.raises(ValueError, match="are not the model's"):
        model.scores(convert(FRAME.rename(columns={"a": "z"})))


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)
def test_a_classifier_matches_columns_by_name_or_refuses(convert):
    fitted = gtn.MPSClassifier(2, epochs=1, random_state=0).fit(convert(FRAME), Y)
    expected = fitted.predict_proba(X)
    assert_array_equal(fitted.predict_proba(convert(FRAME)), expected)
    try:
        found = fitted.predict_proba(convert(FRAME[list("cab")]))
    except ValueError as error:
        assert "feature names" in str(error)
    else:
        assert_array_equal(found, expected)


def test_a_model_of_arrays_knows_its_columns_by_number():
    shuffled = pd.DataFrame(X)[[2, 0, 1]]
    model = gtn.mps(3, 2, seed=0).adapt(X)
    assert_array_equal(model.scores(shuffled), model.scores(X))
    with pytest.raises(ValueError, match="pass an array"):
        model.scores(FRAME)
    with pytest.raises(TypeError, match="column names"):
        model.scores([shuffled.iloc[0]])
    fitted = gtn.MPSClassifier(2, epochs=1, random_state=0).fit(X, Y)
    assert_array_equal(fitted.predict_proba(shuffled), fitted.predict_proba(X))


def test_a_tree_and_a_boltzmann_machine_know_their_own_names():
    model = gtn.ttn(att.BornTree.from_data(FRAME > 0.5, seed=0), 2, seed=0)
    assert_array_equal(model.scores(FRAME[list("cab")]), model.scores(X))
    machine = gtn.RBM([[1.0, -2.0]], [0.5, 0])
    for row in ({"v1": [0], "v0": [1]}, {1: [0], 0: [1]}):
        assert_allclose(machine.log_weight(pd.DataFrame(row)), 0.5 + np.log1p(np.e))


@pytest.mark.parametrize(
    "x",
    [
        1.7e9 + X,
        20240103 + (3 * X).astype(int),
        1_700_000_000_000 + (99 * X).astype(int),
    ],
    ids=["seconds", "days", "milliseconds"],
)
def test_torch_keeps_a_small_signal_on_a_large_offset(x):
    model = gtn.mps(3, 2, seed=0).adapt(x)
    unit = (x - x.min(axis=0)) / np.ptp(x, axis=0)
    expected = gtn.mps(3, 2, seed=0).adapt(unit).scores(unit)
    module = gtn.GTNModule(gtn.mps(3, 2, seed=1))
    module.load_state_dict(gtn.GTNModule(model).state_dict())
    assert {array.dtype for array in module.state_dict().values()} == {torch.float32}
    params = {name: torch.tensor(array) for name, array in model.params.items()}
    assert_allclose(module(torch.tensor(x)).detach(), expected, atol=1e-5)
    assert_allclose(model.apply(params, torch.tensor(x)), expected, atol=1e-5)
    assert_allclose(module.to_gtn().scores(x), expected, atol=1e-5)


def test_a_torch_state_with_a_rounded_range_loads():
    model = gtn.mps(3, 2, seed=0).adapt(X * 5)
    arrays = model.params | model.statistics
    module = gtn.GTNModule(gtn.mps(3, 2, seed=1))
    module.load_state_dict({k: torch.tensor(a).float() for k, a in arrays.items()})
    assert_allclose(module(torch.tensor(X)).detach(), model.scores(X), atol=1e-5)


def test_jax_keeps_the_values_or_refuses():
    days = 20240103 + (3 * X).astype(int)
    model = gtn.mps(3, 2, seed=0).adapt(days)
    unit = (days - 20240103) / 2
    expected = gtn.mps(3, 2, seed=0).adapt(unit).scores(unit)
    assert_allclose(jax.jit(model.apply)(model.params, days), expected, atol=1e-5)
    for x in (1.7e9 + X, 1_700_000_000_000 + days):
        model = gtn.mps(3, 2, seed=0).adapt(x)
        with pytest.raises(ValueError, match="jax_enable_x64"):
            jax.jit(model.apply)(model.params, x)
        closed = jax.jit(functools.partial(model.apply, x=x))
        assert_allclose(closed(model.params), model.scores(x), atol=1e-5)


def test_jax_is_asked_for_full_precision():
    model = gtn.eps(3, 2, seed=0)
    program = str(jax.make_jaxpr(model.apply)(model.params, X))
    assert (
        program.count("dot_general")
        == program.count("precision=(Precision.HIGHEST")
        > 0
    )


def test_torch_is_asked_for_full_precision(request):
    switches = {
        "matmul": torch.backends.cuda.matmul,
        "conv2d": torch.backends.cudnn.conv,
    }
    seen = set()

    class Watch(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function.__name__ in switches:
                seen.add(
                    (function.__name__, switches[function.__name__].fp32_precision)
                )
            return function(*args, **(kwargs or {}))

    for switch in switches.values():
        setting = functools.partial(setattr, switch, "fp32_precision")
        request.addfinalizer(functools.partial(setting, switch.fp32_precision))
        setting("tf32")
    with Watch():
        gtn.GTNModule(gtn.mps(3, 2, features="conv", seed=0))(torch.tensor(X))
    assert seen == {("matmul", "ieee"), ("conv2d", "ieee")}
    assert [switch.fp32_precision for switch in switches.values()] == ["tf32", "tf32"]
