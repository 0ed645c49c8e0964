import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from enumeration import dense_table, seeds, skewed_tree, trees
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import quimb_att as att
from quimb_att import kernels
from quimb_att.backends import in_double
from quimb_att.inference.sampling import _Draw
from quimb_att.inference.snapshot import rooted_form
from quimb_att.search.pair import normalised
from quimb_att.tree.random import gaussian

shapes = st.tuples(*[st.integers(1, 9)] * 3)
row_counts = st.sampled_from([1, 31, 128, 129, 700])
dtypes = st.sampled_from(["float32", "float64", "complex64", "complex128"])


def operands(shape, rows, dtype, seed):
    rng = np.random.default_rng(seed)
    return [
        gaussian(s, dtype, rng) for s in (shape, *((n, rows) for n in shape), (rows,))
    ]


def check_local_kernels(shape, rows, dtype, seed):
    tensor, c, a, b, factors = operands(shape, rows, dtype, seed)
    close = {"rtol": 0, "atol": 3000 * float(np.finfo(dtype).eps)}
    half = tensor @ b
    message = (half * a).sum(1)
    assert_allclose(kernels.message(tensor, a, b, rescale=False), message, **close)
    assert_allclose(kernels.amplitude(tensor, c, a, b), (message * c).sum(0), **close)
    assert_allclose(kernels.squared(tensor, b), (np.abs(half) ** 2).sum(1), **close)
    outer = (factors * c[:, None] * a) @ b.T
    assert_allclose(kernels.outer(factors, c, a, b), outer, **close)
    scaled = kernels.message(tensor * 1e-25, a, b)
    peaks = np.abs(scaled).max(0)
    assert ((peaks >= 1) & (peaks < 3)).all()
    assert_allclose(scaled / peaks * np.abs(message).max(0), message, **close)


@given(shapes, row_counts, dtypes, seeds)
def test_local_kernels_equal_numpy(shape, rows, dtype, seed):
    check_local_kernels(shape, rows, dtype, seed)


@given(shapes, dtypes, st.integers(0, 9), st.sampled_from([1.0, 1e-12, 1e-36]), seeds)
def test_an_isometry_spans_rows_of_any_rank_and_scale(shape, dtype, rank, scale, seed):
    rng = np.random.default_rng(seed)
    tensor = gaussian(shape, dtype, rng) * (rng.random(shape) < 0.7)
    tensor[rank:] = tensor[:1] * (rank > 0)
    tensor[-1] *= scale
    rest, q = kernels.isometry(tensor)
    rows, close = q.reshape(len(q), -1), {"atol": 200 * np.finfo(dtype).eps}
    assert_allclose(rows @ rows.conj().T, np.eye(len(rows)), **close)
    assert_allclose(np.tensordot(rest, q, 1), tensor, **close)
    assert_allclose(rest.diagonal().imag, 0, **close)


@given(st.sampled_from(["float32", "complex64"]), row_counts, seeds)
def test_the_line_in_single_precision_equals_that_in_double(dtype, rows, seed):
    _, (start,), (change,), _, _ = operands((1, 1, 1), rows, dtype, seed)
    start, weights = start + 5, np.full(rows, 1 / rows, np.float32)
    found = kernels.along_line(start, change, weights, 0.3)
    truth = kernels.along_line(in_double(start), change, weights, 0.3)
    assert_allclose(found, truth, atol=3e-6)


def test_callers_on_many_threads_get_the_same_sums():
    _, c, a, b, factors = operands((6, 5, 7), 3000, "complex64", 0)
    alone = kernels.map_threads(lambda _: kernels.outer(factors, c, a, b), range(2))[0]

    def repeat(_):
        return all((kernels.outer(factors, c, a, b) == alone).all() for _ in range(300))

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(repeat, range(3)))


def test_rows_shared_between_threads():
    check_local_kernels((16, 15, 17), 3001, "complex128", 0)


def test_a_processor_with_narrow_vectors(tmp_path):
    script = "from test_cpu import *; check_local_kernels((5, 3, 7), 200, 'F', 0)"
    environment = {
        "NUMBA_CPU_FEATURES": "-avx512f",
        "NUMBA_CACHE_DIR": str(tmp_path),
        "PYTHONPATH": os.pathsep.join([os.path.dirname(__file__), *sys.path]),
    }
    subprocess.run(
        [sys.executable, "-c", script], env=os.environ | environment, check=True
    )


@given(shapes, row_counts, st.tuples(*[st.booleans()] * 3), seeds)
def test_sandwich_equals_einsum(shape, rows, diagonal, seed):
    rng = np.random.default_rng(seed)
    tensor = gaussian(shape, complex, rng)
    full = [gaussian((n, n, rows), complex, rng) for n in shape[1:]]
    full = [
        x * np.eye(len(x))[..., None] if d else x
        for x, d in zip(full, diagonal, strict=False)
    ]
    a, b = (
        np.einsum("iir->ir", x) if d else x
        for x, d in zip(full, diagonal, strict=False)
    )
    half = np.einsum(
        "Iir,kiJr->kIJr", full[0], np.einsum("kij,Jjr->kiJr", tensor, full[1])
    )
    expected = np.einsum("KIJ,kIJr->Kkr", tensor.conj(), half)
    if diagonal[2]:
        expected = np.einsum("kkr->kr", expected)
    assert_allclose(kernels.sandwich(tensor, a, b, diagonal[2]), expected, atol=1e-9)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_the_local_gradient_equals_finite_differences(dtype):
    tensor, *messages, _ = operands((3, 2, 4), 50, dtype, 0)
    tensor, change = normalised(tensor), operands((3, 2, 4), 1, dtype, 1)[0]
    weights = np.random.default_rng(0).dirichlet(np.ones(50))

    def amplitudes(t):
        return np.einsum("kij,kr,ir,jr->r", t, *messages)

    def nll(t):
        return np.log(np.vdot(t, t).real) - weights @ np.log(np.abs(amplitudes(t)) ** 2)

    gradient = 2 * (tensor - kernels.slope(tensor, *messages, weights).conj())
    numeric = (nll(tensor + 1e-7 * change) - nll(tensor - 1e-7 * change)) / 2e-7
    assert np.vdot(gradient, change).real == pytest.approx(numeric, rel=1e-5)
    value, slope, _ = kernels.along_line(
        amplitudes(tensor), amplitudes(change), weights, 0.0
    )
    assert value == pytest.approx(-nll(tensor), rel=1e-9)
    assert slope == pytest.approx(2 * np.vdot(tensor, change).real - numeric, rel=1e-5)


@given(trees(), row_counts, seeds)
def test_the_whole_tree_gradient_equals_finite_differences(tn, rows, seed):
    rng, rooted = np.random.default_rng(seed), rooted_form(tn)
    codes, weights = tn.sample(rows, seed=seed).astype(np.int16), rng.random(rows)
    program = rooted.compiled(keep=True)
    totals = np.repeat(kernels.gradient_space(rooted.flat, program, rows), 2, 0)
    kernels.log_gradient(rooted.flat, program, codes, weights, totals)
    logs = kernels.log_weights(rooted.flat, program, codes)[:, 0]
    assert_allclose(logs, np.log(dense_table(tn)[tuple(codes.T)]), atol=1e-9)
    change = 1e-8 * gaussian(rooted.flat.shape, rooted.dtype, rng)
    after, before = (
        kernels.log_weights(rooted.flat + c, program, codes)[:, 0]
        for c in (change, -change)
    )
    analytic = 2 * (totals.sum(0)[: len(change)] @ change).real
    assert analytic == pytest.approx(
        weights @ (after - before) / 2, rel=1e-4, abs=1e-11
    )


def test_an_error_on_any_thread_reaches_the_caller():
    assert kernels.map_threads(abs, range(0, -50, -1)) == list(range(50))
    for bad in range(4):
        with pytest.raises(ZeroDivisionError):
            kernels.map_threads(lambda item, bad=bad: 1 / (item - bad), range(4))


def test_overlapping_runs_give_blas_its_threads_back():
    with threadpoolctl.threadpool_limits(2, "blas"):
        before = threadpoolctl.threadpool_info()
        first, second = kernels.serial_blas(), kernels.serial_blas()
        first.__enter__(), second.__enter__()
        first.__exit__(None, None, None), second.__exit__(None, None, None)
        assert threadpoolctl.threadpool_info() == before


def test_scores_do_not_depend_on_the_batch():
    tn = skewed_tree([2] * 60, 8, "random", "complex64", 0)
    rows = tn.sample(3000, seed=0)
    assert (tn.log_prob(rows)[1000:1003] == tn.log_prob(rows[1000:1003])).all()


@given(
    st.lists(st.sampled_from([1, 2, 3, 20]), min_size=1, max_size=9),
    st.sampled_from(["random", "chain"]),
    st.sampled_from(["float64", "complex128"]),
    row_counts,
    seeds,
)
def test_the_compiled_sampler_makes_the_same_draws(sizes, shape, dtype, rows, seed):
    options = {"phys_dim": sizes, "structure": shape, "dtype": dtype, "seed": seed}
    rooted = rooted_form(att.BornTree.rand(len(sizes), 5, **options))
    first, second = (np.random.default_rng(seed) for _ in range(2))
    found = kernels.sample(rooted.flat, rooted.program, rooted.tour, rows, first)
    assert (found == _Draw(rooted, rows, second).states).all()
