"""The compiled sweep and the autoray sweep, against plain matrix products."""

import jax
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from quimb_att.gtn.compiled import Sweep
from quimb_att.gtn.sweep import sweep, sweep_autoray


def problem(seed, strings=2, length=11, bond=3, dim=2, rows=5, scale=0.3):
    rng = np.random.default_rng(seed)
    return (
        rng.normal(0, scale, (strings, length, bond, dim * bond)),
        rng.normal(size=(4, dim, rows)),
        rng.integers(4, size=(strings, length)),
        rng.random((strings, length, rows)) > 0.2,
    )


def products(weights, features, order, keep):
    strings, length, bond, _ = weights.shape
    ends = np.tile(np.eye(bond, 1), (strings, 1, features.shape[2]))
    for s, step in np.ndindex(strings, length):
        core = weights[s, step].reshape(bond, -1, bond)
        local = features[order[s, step]] * keep[s, step]
        ends[s] += np.einsum("okb,kr,br->or", core, local, ends[s])
    return ends


def messages(result):
    return np.asarray(result[0]) * np.exp(np.asarray(result[1], float))[:, None]


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    length=st.integers(1, 20),
    bond=st.integers(1, 5),
    dim=st.integers(1, 3),
    rows=st.sampled_from([0, 1, 7, 128, 131, 300]),
)
def test_both_sweeps_equal_matrix_products(length, bond, dim, rows):
    arrays = problem(0, 2, length, bond, dim, rows)
    for contract in (sweep, sweep_autoray):
        np.testing.assert_allclose(
            messages(contract(*arrays)), products(*arrays), atol=1e-10
        )


def test_jax_scan_equals_matrix_products():
    arrays = problem(1)
    found = sweep(*map(jax.numpy.asarray, arrays[:2]), *arrays[2:])
    np.testing.assert_allclose(messages(found), products(*arrays), atol=1e-4)


@pytest.mark.parametrize("rows", [3, 150])
def test_gradients_equal_finite_differences(rows):
    weights, features, *layout = problem(2, length=19, rows=rows)
    rng = np.random.default_rng(3)
    cotangent = rng.normal(size=(2, 3, rows))
    leaves = [torch.tensor(a, requires_grad=True) for a in (weights, features)]
    ends, logs = sweep(*leaves, *layout)
    (ends * logs.exp()[:, None] * torch.tensor(cotangent)).sum().backward()
    for which, leaf in enumerate(leaves):
        nudge = [np.zeros_like(weights), np.zeros_like(features)]
        nudge[which] = 1e-6 * rng.normal(size=leaf.shape)
        up = products(weights + nudge[0], features + nudge[1], *layout)
        down = products(weights - nudge[0], features - nudge[1], *layout)
        expected = np.sum((up - down) * cotangent) / 2
        assert np.sum(leaf.grad.numpy() * nudge[which]) == pytest.approx(expected, 1e-6)


def test_second_derivatives_and_torch_func():
    weights, features, *layout = problem(4, strings=1, length=9, bond=2, rows=2)
    features = torch.tensor(features)

    def total(w):
        ends, logs = sweep(w, features, *layout)
        return (ends * logs.exp()[:, None]).square().sum()

    weights = torch.tensor(weights, requires_grad=True)
    direction = torch.randn_like(weights)
    _, product = torch.autograd.functional.vhp(total, weights, direction)
    up, down = (torch.func.grad(total)(weights + s * direction) for s in (1e-6, -1e-6))
    torch.testing.assert_close(product, (up - down) / 2e-6, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("contract", [sweep, sweep_autoray])
@pytest.mark.parametrize("factor", [0.25, 4.0])
def test_log_scales_carry_what_float32_cannot(contract, factor):
    weights = np.tile((factor - 1) * np.eye(2, dtype="float32"), (1, 784, 1, 1))
    layout = np.zeros((1, 784), int), np.ones((1, 784, 1), bool)
    ends, logs = contract(weights, np.ones((1, 1, 3), "float32"), *layout)
    expected = 784 * np.log(factor)
    np.testing.assert_allclose(np.log(ends[:, 0]) + logs, expected, rtol=1e-5)


def test_threads_do_not_change_the_result():
    arrays = problem(5, strings=4, length=40, bond=8, rows=300, scale=0.05)
    one, two = (Sweep(*arrays, record=True, threads=n) for n in (1, 2))
    np.testing.assert_array_equal(one.ends, two.ends)
    gradients = (done.gradients(np.ones_like(one.ends), True) for done in (one, two))
    for a, b in zip(*gradients, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-10)
