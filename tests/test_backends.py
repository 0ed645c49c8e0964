"""Training and queries on torch and jax trees, and the loss through the public API."""

import subprocess
import sys

import autoray as ar
import jax
import numpy as np
import pandas as pd
import pytest
import quimb.tensor as qtn
import torch
from dense_trees import assert_same_vector, dense, on_backend, rough_tree

import quimb_att as att
from quimb_att.backends import to_host

DATA = np.repeat(np.random.default_rng(0).integers(2, size=(200, 3)), 2, axis=1)
HOLES = np.where(np.random.default_rng(1).random(DATA.shape) < 0.2, np.nan, DATA)
foreign = pytest.mark.parametrize("backend", ["torch", "jax"])


def dense_nll(tn, data):
    table = abs(dense(tn)) ** 2
    return -np.log(table[tuple(data.T)] / table.sum()).mean()


def assert_on(tn, backend, dtype):
    kinds = {(ar.infer_backend(a), ar.get_dtype_name(a)) for a in tn.arrays}
    assert kinds == {(backend, dtype)}


@foreign
@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_optimize_matches_numpy_and_stays_on_the_backend(backend, dtype):
    reference = att.BornTree.from_data(DATA, dtype=dtype, seed=0)
    tn = on_backend(reference, backend)
    options = {"max_sweeps": 3, "seed": 0, "progbar": False}
    reference.optimize(DATA, **options)
    tn.optimize(ar.do("asarray", DATA, like=backend), **options)
    assert_on(tn, backend, dtype)
    assert dense_nll(tn, DATA) == pytest.approx(dense_nll(reference, DATA), abs=1e-4)
    assert dense_nll(tn, DATA) < 3 * np.log(2) + 0.1


@foreign
def test_queries_match_numpy_and_leave_the_tree_alone(backend):
    reference = rough_tree([2] * 6, dtype="complex64")
    tn = on_backend(reference, backend)
    arrays = tn.arrays
    queries = [
        lambda tn, data: tn.log_prob(data),
        lambda tn, data: tn.nll(data),
        lambda tn, data: tn.impute(data, seed=0),
        lambda tn, data: list(tn.bond_mutual_information(data, seed=0).values()),
        lambda tn, data: tn.posteriors(data)[3],
        lambda tn, data: tn.log_prob(data, given=[0, 1]),
        lambda tn, _: tn.pairwise_mutual_information(),
        lambda tn, _: tn.sample(20, given={1: 0}, seed=0),
        lambda tn, _: tn.marginal([4, 0], given={2: 1}),
        lambda tn, _: list(tn.entanglement_entropy().values()),
    ]
    data = ar.do("asarray", HOLES.astype("float32"), like=backend)
    for query in queries:
        assert np.allclose(to_host(query(tn, data)), query(reference, HOLES), atol=1e-4)
    assert all(a is b for a, b in zip(tn.arrays, arrays, strict=True))


@foreign
def test_tree_operations_stay_on_the_backend(backend):
    tn = on_backend(rough_tree([2] * 6, dtype="float32"), backend)
    vector = dense(tn)
    for result in [
        tn.canonize(0),
        tn.compress(),
        tn.disentangle(seed=0),
        tn + tn - tn,
        tn.gate(np.eye(8), (0, 5, 2), contract="split"),
        tn.to_site_network(),
    ]:
        assert_on(result, backend, "float32")
        assert_same_vector(dense(result), vector, 1e-4)
    assert float(tn.norm()) == pytest.approx(np.linalg.norm(vector), rel=1e-4)


@foreign
def test_a_query_sees_a_replaced_array(backend):
    tn = on_backend(rough_tree([2] * 6, dtype="float32"), backend)
    before = tn.nll(DATA)
    tn.tensors[1].modify(data=tn.arrays[1] + 1)
    assert tn.nll(DATA) == pytest.approx(dense_nll(tn, DATA), rel=1e-4) != before


def test_a_torch_loop_then_queries_then_optimize():
    tn = att.BornTree.from_data(DATA, seed=0)
    before = dense_nll(tn, DATA)
    tn.apply_to_arrays(lambda array: torch.tensor(array, requires_grad=True))
    adam = torch.optim.Adam(tn.arrays, lr=0.03)
    for batch in torch.tensor(np.tile(DATA, (10, 1))).split(100):
        adam.zero_grad()
        att.nll_loss(tn, batch).backward()
        adam.step()
    assert float(tn.nll(DATA)) == pytest.approx(dense_nll(tn, DATA))
    assert dense_nll(tn, DATA) < before - 0.5
    tn.optimize(DATA, max_sweeps=2, progbar=False)
    assert tn.backend == "torch"


def test_tnoptimizer_then_optimize_then_nll():
    tn = att.BornTree.rand(6, 3, dtype="complex128", seed=0).canonize_around_("T0")
    tn = qtn.TNOptimizer(
        tn,
        att.nll_loss,
        loss_kwargs={"data": DATA},
        autodiff_backend="autograd",
        progbar=False,
    ).optimize(5)
    tuned = dense_nll(tn, DATA)
    assert tn.nll(DATA) == pytest.approx(tuned)
    tn.optimize(DATA, max_sweeps=5, seed=0, progbar=False)
    assert tn.nll(DATA) == pytest.approx(dense_nll(tn, DATA))
    assert tn.nll(DATA) < tuned


def test_train_then_use_quimb_then_train_on():
    spins = 2 * DATA - 1
    tn = att.BornTree.from_data(spins, seed=0)
    trained = tn.optimize(spins, max_sweeps=3, seed=0, progbar=False).nll(spins)
    tn.gate_(np.eye(4)[[0, 1, 3, 2]], (0, 5), contract="split")
    tn = att.BornTree.from_tn((tn + tn).compress_all().to_mps())
    assert tn.nll(spins) == pytest.approx(dense_nll(tn, DATA))
    assert tn.nll(spins) > trained + 1
    tn.optimize(spins, max_sweeps=6, seed=0, progbar=False)
    assert dense_nll(tn, DATA) == pytest.approx(trained, abs=0.1)
    assert set(np.unique(tn.sample(20, seed=0))) == {-1, 1}


def test_the_loss_reads_values_as_nll_does():
    spins = 2 * DATA - 1
    tn = att.BornTree.from_data(spins, dtype="float32", seed=0)
    traced = jax.jit(att.nll_loss)(tn.copy(), spins)
    assert traced == pytest.approx(dense_nll(tn, DATA), rel=1e-5)

    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"x": rng.normal(size=300), "y": rng.choice(["a", "b", None], 300)}
    )
    tn = att.BornTree.from_data(frame, seed=0)
    assert att.nll_loss(tn, frame) == pytest.approx(tn.nll(frame))
    with pytest.raises(ValueError, match="states=True"):
        jax.jit(att.nll_loss)(tn.copy(), np.zeros((3, 2)))
    with pytest.raises(ValueError, match="read their columns differently"):
        tn + att.BornTree.from_data(frame.assign(x=frame.x + 1), seed=0)


def test_importing_loads_no_backend_and_jax_may_come_later():
    script = """
import sys
import quimb_att as att
tn = att.BornTree.rand(4, 2, seed=0)
assert not {"torch", "jax", "matplotlib.pyplot"} & set(sys.modules)
import jax
tn.apply_to_arrays(jax.numpy.asarray)
assert len(jax.tree.leaves(tn)) == 2
assert len(jax.tree.leaves(att.BornTree.rand(5, 2))) == 3
"""
    subprocess.run([sys.executable, "-c", script], check=True)


STAMPS = 1_700_000_000_000 + np.random.default_rng(0).integers(10**5, size=300)


@pytest.mark.parametrize("dtype", [np.int64, np.float64])
def test_jax_changes_no_value(dtype):
    data = np.c_[STAMPS, np.arange(300) % 2].astype(dtype)
    reference = att.BornTree.from_data(data, dtype="float32", seed=0)
    tn = on_backend(reference, "jax")
    assert np.array_equal(tn.sample(9, seed=0), reference.sample(9, seed=0))
    holes = np.where(np.arange(300)[:, None] % 7 == [1, 2], np.nan, data)
    assert np.array_equal(tn.impute(holes, seed=0), reference.impute(holes, seed=0))
    bits = on_backend(att.BornTree.rand(3, 2, dtype="float32"), "jax").sample(2)
    assert ar.infer_backend(bits) == "jax"


def test_a_jitted_loss_tells_close_labels_apart_or_refuses():
    data = np.c_[np.where(np.arange(200) % 5, 20240103, 20240105), DATA[:, 0]]
    tn = att.BornTree.from_data(data, dtype="float32", seed=0)
    loss = jax.jit(att.nll_loss)
    assert loss(tn.copy(), data) == pytest.approx(tn.nll(data), rel=1e-5)
    assert loss(tn.copy(), data + np.array([1, 0])) == np.inf
    with pytest.raises(ValueError, match="float32 data cannot hold"):
        loss(tn.copy(), data.astype(float))
    data = data * [10**5, 1]
    with pytest.raises(ValueError, match="int32 data cannot hold"):
        loss(att.BornTree.from_data(data, dtype="float32"), data)


def test_a_device_with_no_doubles_gets_none(monkeypatch):
    monkeypatch.setattr("quimb_att.backends._has_doubles", lambda device: False)
    data = np.c_[STAMPS + 0.5, np.arange(300) % 2]
    tn = on_backend(att.BornTree.from_data(data, dtype="float32"), "torch")
    results = tn.log_prob(data), tn.marginal(1), tn.posteriors(data)[1]
    assert {result.dtype for result in results} == {torch.float32}
    assert tn.sample(5).dtype == np.float64 and tn.sample(5)[:, 0].min() > 1.6e12


def test_reduced_precision_does_not_reach_a_score():
    tn = on_backend(rough_tree([2] * 6, dtype="float32"), "torch")
    seen = set()

    class Spy(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function is torch.matmul:
                seen.add(torch.get_float32_matmul_precision())
            return function(*args, **(kwargs or {}))

    torch.set_float32_matmul_precision("medium")
    try:
        with Spy(), torch.autocast("cpu"):
            loss = att.nll_loss(tn, DATA)
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")
    assert seen == {"highest"}
    assert float(loss) == pytest.approx(dense_nll(tn, DATA), rel=1e-5)

    on_jax = on_backend(rough_tree([2] * 6, dtype="float32"), "jax")
    text = jax.jit(jax.grad(att.nll_loss)).lower(on_jax, DATA).as_text()
    products = [line for line in text.splitlines() if "dot_general" in line]
    assert products and all("HIGHEST" in line for line in products)
