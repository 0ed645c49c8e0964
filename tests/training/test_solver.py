"""The local solvers, against optima that are known in closed form."""

import numpy as np
import pytest
from enumeration import every_row, seeds
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from quimb_att.search import FixedRate, Vectors
from quimb_att.search.pair import normalised
from quimb_att.training.ridge import Ridge
from quimb_att.training.solver import ConjugateGradients
from quimb_att.tree.random import gaussian

SHAPE = (3, 2, 4)
dtypes = st.sampled_from(["float64", "complex128"])


def problem(dtype, seed):
    """A start, and every row with a weight, in turned bases."""
    rng = np.random.default_rng(seed)
    bases = [np.linalg.qr(gaussian((n, n), dtype, rng))[0] for n in SHAPE]
    arrays = [
        b[:, codes].copy() for b, codes in zip(bases, every_row(SHAPE).T, strict=True)
    ]
    uniform = np.einsum("kr,ir,jr->kij", *arrays).conj()
    return normalised(uniform), list(map(Vectors, arrays)), rng.dirichlet([5.0] * 24)


def probabilities(tensor, messages):
    amplitudes = np.einsum("kij,kr,ir,jr->r", tensor, *(m.array for m in messages))
    return abs(amplitudes) ** 2 / np.vdot(tensor, tensor).real


@given(dtypes, seeds)
def test_with_no_ridge_the_optimum_is_the_rows_own_table(dtype, seed):
    tensor, messages, weights = problem(dtype, seed)
    solver = ConjugateGradients(Ridge(0.0, 1000), 4)
    losses = [-weights @ np.log(probabilities(tensor, messages))]
    for _ in range(8):
        tensor = solver(tensor, *messages, weights)
        losses.append(-weights @ np.log(probabilities(tensor, messages)))
    assert np.diff(losses).max() < 1e-12
    assert np.linalg.norm(tensor) == pytest.approx(1)
    assert_allclose(probabilities(tensor, messages), weights, atol=1e-6)


@given(dtypes, seeds)
def test_a_ridge_moves_weight_to_the_leading_schmidt_vectors(dtype, seed):
    start, messages, weights = problem(dtype, seed)
    leading = []
    for strength in (0.0, 1.0, 100.0):
        tensor = ConjugateGradients(Ridge(strength, 1000), 20)(
            start, *messages, weights
        )
        leading.append(np.linalg.norm(tensor.reshape(3, -1), 2))
    assert leading == sorted(leading) and leading[0] < leading[2]


@given(dtypes, seeds)
def test_a_fixed_rate_steps_down_the_finite_difference_gradient(dtype, seed):
    tensor, messages, weights = problem(dtype, seed)

    def nll(change):
        return -weights @ np.log(probabilities(tensor + change, messages))

    gradient = np.zeros_like(tensor)
    for unit in np.eye(tensor.size).reshape(-1, *SHAPE):
        for way in (unit, 1j * unit)[: 1 + (dtype == "complex128")]:
            gradient += way * (nll(1e-6 * way) - nll(-1e-6 * way)) / 2e-6
    stepped = FixedRate(0.05)(tensor, *messages, weights)
    assert_allclose(stepped, normalised(tensor - 0.05 * gradient), atol=1e-8)
