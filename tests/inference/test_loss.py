"""The differentiable loss, against dense vectors and finite differences."""

import autograd
import jax
import numpy as np
import optax
import pytest
import quimb.tensor as qtn
import torch
from dense_trees import dense, on_backend, rough_tree
from enumeration import dense_table
from hypothesis import given, settings
from hypothesis import strategies as st

from quimb_att import amplitude_contraction_tree, amplitude_network, nll_loss
from quimb_att.inference import batching, folds
from quimb_att.tree.network import read_layout
from quimb_att.tree.random import gaussian


def rows_for(sizes, rows=12, holes=0.0, seed=0):
    rng = np.random.default_rng(seed)
    data = rng.integers(sizes, size=(rows, len(sizes)))
    return np.where(rng.random(data.shape) < holes, np.nan, data) if holes else data


def dense_nll(tn, data):
    table = dense_table(tn)
    rows = [tuple(slice(None) if np.isnan(x) else int(x) for x in row) for row in data]
    return -np.mean([np.log(table[row].sum()) for row in rows])


def with_arrays(tn, arrays):
    tn = tn.copy()
    tn.set_params(dict(zip(tn.tensor_map, arrays, strict=True)))
    return tn


def loss_and_gradient(backend, tn, data):
    """The gradient is by the real part, plus i times that by the imaginary."""
    if backend == "torch":
        arrays = [torch.tensor(array, requires_grad=True) for array in tn.arrays]
        loss = nll_loss(with_arrays(tn, arrays), torch.tensor(data))
        return loss.item(), [g.numpy() for g in torch.autograd.grad(loss, arrays)]
    differentiate = {"autograd": autograd, "jax": jax}[backend].value_and_grad
    loss, gradient = differentiate(lambda a: nll_loss(with_arrays(tn, a), data))(
        list(tn.arrays)
    )
    return float(loss), [np.conj(g) for g in gradient]


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    sizes=st.lists(st.sampled_from([1, 2, 2, 3, 6]), min_size=1, max_size=8),
    bond=st.integers(1, 7),
    dtype=st.sampled_from(["float64", "complex128"]),
    holes=st.sampled_from([0.0, 0.4]),
    seed=st.integers(0, 1000),
)
def test_the_loss_is_the_dense_nll(sizes, bond, dtype, holes, seed):
    tn = rough_tree(sizes, bond, dtype=dtype, seed=seed)
    tn.exponent = 2.0
    data = rows_for(sizes, holes=holes, seed=seed)
    assert nll_loss(tn, data) == pytest.approx(dense_nll(tn, data), abs=1e-9)


def assert_dense_gradient(backend, tn, data):
    with jax.enable_x64():
        loss, gradient = loss_and_gradient(backend, tn, data)
    assert loss == pytest.approx(dense_nll(tn, data))
    rng = np.random.default_rng(1)
    for node, array in enumerate(tn.arrays):
        step = 1e-6 * gaussian(array.shape, tn.dtype, rng)
        ends = []
        for sign in (1, -1):
            arrays = list(tn.arrays)
            arrays[node] = array + sign * step
            ends.append(dense_nll(with_arrays(tn, arrays), data))
        slope = np.vdot(gradient[node], step).real
        assert slope == pytest.approx((ends[0] - ends[1]) / 2, rel=1e-5, abs=1e-13)


@pytest.mark.parametrize("backend", ["autograd", "torch", "jax"])
@pytest.mark.parametrize(("dtype", "holes"), [("float64", 0.3), ("complex128", 0.0)])
def test_gradients_match_finite_differences(backend, dtype, holes):
    sizes = [2, 3, 2, 6, 2, 2, 2]
    tn, data = rough_tree(sizes, dtype=dtype), rows_for(sizes, holes=holes)
    assert_dense_gradient(backend, tn, data)


@pytest.fixture
def short_folds(monkeypatch):
    """Fold even chains that are short enough to enumerate."""
    monkeypatch.setattr(folds, "_LEAST_CHAIN", 2)
    monkeypatch.setattr(folds, "_FOLD_STATES", 9)


def folded_chain(sizes, **options):
    tn = rough_tree(sizes, structure="chain", **options)
    shapes = tuple(array.shape for array in tn.arrays)
    assert batching.schedule(read_layout(tn), shapes, loops=False, fold=True).folds
    return tn


@pytest.mark.usefixtures("short_folds")
@pytest.mark.parametrize("backend", ["autograd", "torch"])
@pytest.mark.parametrize(
    ("sizes", "dtype"),
    [([2] * 13, "float64"), ([2, 3, 3, 3, 2, 3, 3, 3, 3, 5], "complex128")],
)
def test_a_folded_chain_has_the_dense_loss_and_gradient(backend, sizes, dtype):
    assert_dense_gradient(backend, folded_chain(sizes, dtype=dtype), rows_for(sizes))


@pytest.mark.usefixtures("short_folds")
def test_second_derivatives_of_a_folded_chain():
    tn, data = folded_chain([2] * 11, dtype="float64"), rows_for([2] * 11)
    arrays = [torch.tensor(array, requires_grad=True) for array in tn.arrays]
    assert torch.autograd.gradgradcheck(
        lambda *a: nll_loss(with_arrays(tn, a), data), arrays, fast_mode=True
    )


def test_rare_and_unknown_states_on_a_long_chain():
    # Independent sites, each in state 1 with probability 1e-24.
    tn = folded_chain([2] * 60, bond=1, dtype="float32")
    for tensor in tn:
        tensor.modify(data=np.ones_like(tensor.data))
    for ind in tn.site_inds:
        (tid,) = tn.ind_map[ind]
        tn.tensor_map[tid].multiply_index_diagonal_(ind, np.float32([1, 1e-12]))
    loss, gradient = loss_and_gradient("torch", tn, np.ones((1, 60), int))
    assert loss == pytest.approx(60 * 24 * np.log(10), rel=1e-5)
    assert all(np.isfinite(g).all() for g in gradient)
    codes = torch.zeros((1, 60), dtype=torch.int8)
    codes[0, 15] = 2
    assert nll_loss(on_backend(tn, "torch"), codes, states=True) == np.inf


def test_jax_agrees_when_the_schedule_has_several_loops(monkeypatch):
    monkeypatch.setattr(batching, "_IDLE_ALLOWANCE", 0)
    bush = tuple(((i, i + 1), (i + 2, i + 3)) for i in range(0, 16, 4))
    structure = ((bush[:2], bush[2:]), *range(16, 50))
    tn = rough_tree([2] * 50, structure=structure, dtype="float32")
    data = rows_for([2] * 50)
    assert nll_loss(on_backend(tn, "jax"), data) == pytest.approx(
        nll_loss(tn, data), rel=1e-4
    )


@pytest.mark.parametrize("structure", ["random", "chain"])
def test_two_thousand_sites_stay_finite_in_single_precision(structure):
    tn = rough_tree([2] * 2000, 2, structure=structure, dtype="float32")
    tn.multiply_each_(1e20)
    data = rows_for([2] * 2000, rows=4)
    expected = nll_loss(tn.astype("float64"), data, missing=True)  # Never folded.
    loss, gradient = loss_and_gradient("torch", tn, data)
    assert loss == pytest.approx(expected, rel=1e-3)
    assert all(np.isfinite(g).all() and g.any() for g in gradient)
    if structure == "chain":
        assert nll_loss(on_backend(tn, "jax"), data) == pytest.approx(
            expected, rel=1e-3
        )


def test_an_optax_loop_compiles_once():
    data = np.repeat(rows_for([2] * 3, rows=256), 2, axis=1)
    tn = on_backend(rough_tree([2] * 6, structure="chain", dtype="float32"), "jax")
    optimizer = optax.adam(0.05)
    traces = []

    @jax.jit
    def step(tn, moments, batch):
        traces.append(batch.shape)
        updates, moments = optimizer.update(jax.grad(nll_loss)(tn, batch), moments)
        return optax.apply_updates(tn, updates), moments

    before, moments = dense_nll(tn, data), optimizer.init(tn)
    for batch in np.tile(data, (20, 1)).reshape(-1, 64, 6):
        tn, moments = step(tn, moments, batch)
    assert traces == [(64, 6)]
    assert dense_nll(tn, data) < min(before - 1, 3 * np.log(2) + 0.7)


def test_traced_data_is_summed_out_or_gives_no_finite_loss():
    tn = rough_tree([2, 3, 2], dtype="float32")
    data = np.array([[0, 2, 1], [np.nan, 1, 0]])
    summed = jax.jit(lambda rows: nll_loss(tn, rows, missing=True))
    assert summed(data) == pytest.approx(dense_nll(tn, data), rel=1e-5)
    for value in (2, -1, 0.5):
        assert summed(np.nan_to_num(data, nan=value)) == np.inf
    assert jax.jit(lambda rows: nll_loss(tn, rows))(data) == np.inf


@pytest.mark.parametrize("backend", ["numpy", "torch"])
def test_states_and_bad_data(backend):
    tn = on_backend(rough_tree([2, 3, 2]), backend)
    codes = np.array([[0, 2, 1], [-1, 1, 0]], np.int16)
    expected = dense_nll(tn, np.where(codes < 0, np.nan, codes))
    for form in (codes, torch.tensor(codes)):
        assert float(nll_loss(tn, form, states=True)) == pytest.approx(expected)
    with pytest.raises(ValueError, match="Row 0, column 1"):
        nll_loss(tn, [[0, 3, 0]], states=True)
    with pytest.raises(ValueError, match=r"shape \(rows, 3\)"):
        nll_loss(tn, [[0, 1]], states=True)
    with pytest.raises(ValueError, match="missing=False"):
        nll_loss(tn, codes, states=True, missing=False)


@pytest.mark.parametrize("backend", ["autograd", "torch", "jax"])
def test_tnoptimizer_lowers_the_dense_nll(backend):
    data = np.repeat(rows_for([2] * 2, rows=40), 2, axis=1)
    tn = rough_tree([2] * 4, structure="chain", dtype="complex64")
    optimizer = qtn.TNOptimizer(
        tn,
        nll_loss,
        loss_constants={"data": data},
        autodiff_backend=backend,
        progbar=False,
    )
    result = optimizer.optimize(30)
    frequencies = np.unique(data, axis=0, return_counts=True)[1] / len(data)
    entropy = -frequencies @ np.log(frequencies)
    assert type(result) is type(tn)
    assert dense_nll(result, data) == pytest.approx(entropy, abs=0.01)


@pytest.mark.parametrize("backend", ["numpy", "torch"])
@pytest.mark.parametrize("sizes", [[3], [2, 3], [2, 3, 2, 2, 4, 2, 2]])
def test_the_amplitude_network(sizes, backend):
    tn, data = on_backend(rough_tree(sizes), backend), rows_for(sizes)
    tn.exponent = 0.5
    order = amplitude_contraction_tree(tn, len(data))
    amplitudes = amplitude_network(tn, data).contract(
        output_inds=["batch"], optimize=order
    )
    assert np.allclose(amplitudes.data.tolist(), dense(tn)[tuple(data.T)])
    assert order.max_size() <= 9 * len(data)
    with pytest.raises(ValueError, match="has no amplitude"):
        amplitude_network(tn, rows_for(sizes, holes=0.5))
