"""Trees on a GPU against the CPU. ``pytest -m gpu`` runs them on CUDA."""

import jax
import numpy as np
import pytest
import torch
from enumeration import dense_table, every_row, skewed_tree
from numpy.testing import assert_allclose

import quimb_att as att
from quimb_att import backends, gtn, kernels
from quimb_att.backends import to_host
from quimb_att.kernels.portable import one_tensor as portable
from quimb_att.training.refinement import Refiner, minibatches
from quimb_att.training.ridge import Ridge
from quimb_att.training.rows import Rows
from quimb_att.tree.frozen import Frozen
from quimb_att.tree.network import read_state
from quimb_att.tree.random import gaussian

DEVICES = [pytest.param("cuda", marks=pytest.mark.gpu)]
if not torch.cuda.is_available():
    # torch allows one accelerator, and must know of it before any gradient.
    import simulated_gpu

    DEVICES.append(simulated_gpu.NAME)
simulated = pytest.mark.parametrize("device", DEVICES[1:], indirect=True)
PAIRS = np.repeat(np.random.default_rng(0).integers(2, size=(300, 3)), 2, axis=1)
PAIRS = PAIRS[:, [0, 2, 4, 1, 3, 5]]


@pytest.fixture(params=DEVICES)
def device(request, monkeypatch):
    monkeypatch.setattr(backends, "DEVICE_TYPES", {request.param})
    return request.param


def moved(model, device):
    model = model.copy()
    model.apply_to_arrays(lambda array: torch.from_numpy(array.copy()).to(device))
    return model


def with_holes(rows, share=0.3):
    return np.where(np.random.default_rng(1).random(rows.shape) < share, np.nan, rows)


def dense_nll(tn, rows):
    return -np.log(dense_table(tn)[tuple(rows.T)]).mean()


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_each_kernel_equals_its_twin(device, dtype, monkeypatch):
    monkeypatch.setattr(portable, "MOST_ENTRIES", 1000)
    rng, rows = np.random.default_rng(0), 150

    def normal(*shape):
        return gaussian(shape, dtype, rng)

    def unit_rows(message):
        return message / np.linalg.norm(message, axis=0)

    tensor, c, a, b = normal(3, 4, 5), normal(3, rows), normal(4, rows), normal(5, rows)
    weights, full_a, full_b = rng.random(rows), normal(4, 4, rows), normal(5, 5, rows)
    chances = rng.random((4, rows)) * (rng.random((4, rows)) < 0.6)
    calls = [
        (kernels.message, tensor, a, b, False),
        (lambda *x: unit_rows(to_host(kernels.message(*x))), tensor, a, b),
        (kernels.amplitude, tensor, c, a, b),
        (kernels.blend, tensor, normal(3, 4, 5), 0.3),
        (kernels.eigenvalues, a @ a.conj().T),
        (kernels.squared, tensor, b),
        (lambda x: kernels.to_unit_trace(1 * x, True)[1], a),
        (lambda x: kernels.to_unit_trace(1 * x, False)[0], full_a),
        (kernels.outer, c[0], c, a, b),
        (kernels.slope, tensor, c, a, b, weights),
        (kernels.over_amplitudes, c[0], weights),
        (kernels.along_line, c[0], c[1], weights, 0.3),
        (kernels.choose, chances, weights),
        (kernels.pointwise_information, c, normal(3, rows), c @ c.conj().T),
        (lambda x: kernels.principal(x)[0], a @ a.conj().T),
        (lambda x: abs(kernels.principal(x)[1]), a @ a.conj().T),
        (lambda x: abs(kernels.isometry(x)[1]), tensor),
        (
            lambda x: np.tensordot(*map(to_host, kernels.isometry(x)), 1),
            normal(7, 2, 2),
        ),
        *(
            (kernels.sandwich, tensor, left, right, diagonal, pure)
            for left in (a, full_a)
            for right, pure in ((b, False), (b, True), (full_b, False))
            for diagonal in (False, True)
        ),
    ]
    like = torch.zeros(1).to(device)
    for kernel, *arguments in calls:
        sent = [backends.to_backend(x, like) if np.ndim(x) else x for x in arguments]
        result = kernel(*sent)
        result = result if isinstance(result, tuple) else to_host(result)
        assert_allclose(result, kernel(*arguments), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_refinement_takes_the_same_steps(device, dtype, monkeypatch):
    monkeypatch.setattr("quimb_att.training.constants.RATE", 0.5)
    tn = skewed_tree([2, 3, 2, 5, 2, 2, 4, 2], 5, "random", dtype, 0)
    rows = Rows(tn.sample(400, seed=0).astype(np.int16), np.ones(400))
    tables = []
    for model in (tn, moved(tn, device)):
        state = read_state(model, backends.resident)
        refiner = Refiner(state, Ridge(0.5, 400), Frozen())
        batches = minibatches(rows, 1000, np.random.default_rng(0))
        refiner.round(batches, iter([0, 0.1, 0.2, 1]).__next__)
        codes = every_row([2, 3, 2, 5, 2, 2, 4, 2]).astype(np.int16)
        rooted = refiner.rooted
        tables.append(np.exp(kernels.log_weights(rooted.flat, rooted.program, codes)))
    assert abs(tables[0].ravel() - dense_table(tn).ravel()).sum() > 0.05
    assert abs(tables[0] - tables[1]).sum() < 1e-4


def queries(rows):
    holes = with_holes(rows)
    return [
        lambda model: model.log_prob(rows),
        lambda model: model.log_prob(holes),
        lambda model: model.log_prob(holes, given=[0]),
        lambda model: model.sample(50, seed=0),
        lambda model: model.sample(50, given={0: 1}, seed=0),
        lambda model: model.marginal(range(min(6, rows.shape[1]))),
        lambda model: model.marginal([rows.shape[1] - 1], given={0: 0}),
        lambda model: model.posteriors(holes)[0],
        lambda model: model.impute(holes, method="mean"),
        lambda model: model.pairwise_mutual_information(),
    ]


@pytest.mark.parametrize(
    ("sizes", "dtype"),
    [([2, 3, 2, 4, 2, 2, 3], "complex128"), ([2] * 5, "float32"), ([3, 2], "float64")],
)
def test_queries_equal_the_cpus(device, sizes, dtype):
    tn = skewed_tree(sizes, 5, "random", dtype, 0)
    there, rows = moved(tn, device), tn.sample(60, seed=0)
    assert there.nll(rows) == pytest.approx(dense_nll(tn, rows), rel=1e-5)
    for query in queries(rows):
        result = query(there)
        assert result.device.type == device
        assert_allclose(to_host(result), query(tn), atol=1e-4)
    for name, arguments in (
        ("bond_mutual_information", [rows]),
        ("entanglement_entropy", []),
    ):
        expected = getattr(tn, name)(*arguments)
        assert getattr(there, name)(*arguments) == pytest.approx(expected, abs=1e-4)


def test_a_mixture_trains_and_answers_there(device):
    mixture = moved(att.BornMixture.from_data(PAIRS, n_trees=2, seed=0), device)
    mixture.optimize(PAIRS, max_sweeps=1, seed=0)
    assert {a.device.type for tree in mixture.trees for a in tree.arrays} == {device}
    assert mixture.nll(PAIRS) == pytest.approx(dense_nll(mixture, PAIRS))
    assert mixture.nll(PAIRS) < 3 * np.log(2) + 0.2


def test_holes_are_drawn_from_their_conditional(device):
    tn, count = skewed_tree([2] * 5, 3, "random", "complex128", 0), 5000
    rows = np.tile([np.nan, 1, np.nan, 0, np.nan], (count, 1))
    drawn = to_host(moved(tn, device).impute(rows, seed=0))[:, ::2]
    seen = np.bincount((drawn @ [4, 2, 1]).astype(int), minlength=8)
    left = dense_table(tn)[:, 1, :, 0].ravel()
    expected = count * left / left.sum()
    assert (abs(seen - expected) < 5 * np.sqrt(expected + 1)).all()


def test_an_edit_or_a_fault_on_the_device_is_seen(device):
    tn, rows = moved(att.BornTree.rand(6, 3, seed=0), device), PAIRS[:20]
    before = tn.nll(rows)
    tn.arrays[0][0] *= 3
    assert tn.nll(rows) == pytest.approx(dense_nll(tn, rows)) != before
    tn.arrays[1][0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        tn.nll(rows)


def test_a_tree_that_is_partly_on_the_device_is_scored_on_the_host(device):
    tn = moved(att.BornTree.rand(6, 3, seed=0), device)
    tn.tensors[2].modify(data=tn.arrays[2].cpu())
    assert tn.nll(PAIRS) == pytest.approx(dense_nll(tn, PAIRS))


def test_the_papers_recipe_takes_the_same_steps(device):
    start = att.BornTree.rand(6, 2, dtype="complex128", seed=0)
    models = start.copy(), moved(start, device)
    for model in models:
        optimizer = att.BMIGuidedOptimizer.paper(
            model, PAIRS, max_bond=2, learning_rate=0.01, seed=0
        )
        optimizer.step(), optimizer.step()
    assert abs(dense_table(models[0]) - dense_table(start)).sum() > 0.1
    assert_allclose(dense_table(models[1]), dense_table(models[0]), atol=1e-6)


def test_default_training_finds_the_pairs_through_holes(device, monkeypatch):
    # Every stage runs, but briefly.
    for name, value in {
        "constants.LEAST_STEPS": 4,
        "constants.EPOCHS": 1,
        "constants.MOST_SWEEPS": 4,
        "constants.STRENGTHS": (1, 1),
        "constants.NOISELESS_STRENGTH": 0.7,
        "constants.OVERFIT": -1,
        "filling._CHEAP_BOND": 1,
    }.items():
        monkeypatch.setattr(f"quimb_att.training.{name}", value)
    tn = moved(att.BornTree.rand(6, 5, dtype="complex64", seed=0), device)
    holes = with_holes(PAIRS, 0.1)
    tn.optimize(holes, valid=PAIRS, max_bond=4, restart=False, seed=0)
    assert {(a.device.type, a.dtype) for a in tn.arrays} == {(device, torch.complex64)}
    assert dense_nll(tn, PAIRS) < 3 * np.log(2) + 0.15
    assert {"refine", "sweep"} == {record.stage for record in tn.history}


@simulated
def test_smooth_leaves_train_and_answer_on_a_device(device):
    data = np.random.default_rng(0).normal(size=(200, 4)).cumsum(1)
    start = att.BornTree.from_data(data, dtype="complex64", seed=0)
    tn = moved(start, device).optimize(data, max_sweeps=2, seed=0)
    here, holed = tn.copy(), np.where(data[:9] > 1, np.nan, data[:9])
    here.apply_to_arrays(lambda array: array.numpy(force=True))
    assert here.nll(data) < start.nll(data) - 0.5
    for query in (
        lambda tn: tn.log_prob(holed),
        lambda tn: tn.impute(holed, method="mean"),
        lambda tn: tn.marginal([0, 1], given={2: 0.5, 3: slice(0, 1)}),
        lambda tn: tn.sample(5, seed=0),
    ):
        np.testing.assert_allclose(query(tn).numpy(force=True), query(here), atol=1e-3)


@simulated
def test_a_query_brings_back_no_more_from_a_large_tree_than_from_a_small_one(device):
    def count(n):
        tn = att.BornTree.rand(n, 3, seed=0)
        there, jobs = moved(tn, device), queries(tn.sample(20, seed=0))
        with simulated_gpu.transfers() as sizes:
            for query in jobs:
                query(there)
            there.bond_mutual_information(n_samples=10), there.entanglement_entropy()
        return len(sizes)

    assert 0 < count(14) <= count(7)


@simulated
def test_a_sweep_brings_back_only_the_numbers_that_steer_it(device):
    tn = moved(att.BornTree.from_data(PAIRS, structure="chain", seed=0), device)
    optimizer = att.BMIGuidedOptimizer(tn, PAIRS, seed=0)
    optimizer.sweep()
    with simulated_gpu.transfers() as sizes:
        optimizer.sweep()
    # The one array is the log-probabilities of the eight distinct rows.
    assert [size for size in sizes if size > 3] == [8]


def test_the_loss_and_its_gradient_equal_the_cpus(device):
    tn, rows = skewed_tree([2] * 6, 3, "chain", "float64", 0), with_holes(PAIRS[:40])
    gradients = []
    for data in (PAIRS[:40], rows):
        for model in (moved(tn, "cpu"), moved(tn, device)):
            model.apply_to_arrays(lambda array: array.requires_grad_())
            loss = att.nll_loss(model, data)
            loss.backward()
            assert float(loss.detach()) == pytest.approx(tn.nll(data))
            gradients.append(
                np.concatenate([to_host(a.grad).ravel() for a in model.arrays])
            )
        assert_allclose(*gradients[-2:], atol=1e-9)


@pytest.mark.gpu
def test_the_loss_runs_on_a_gpu_through_jax():
    tn, gpu = att.BornTree.rand(30, 4, dtype="float32", seed=0), jax.devices("gpu")[0]
    rows, there = tn.sample(100, seed=0), tn.copy()
    there.apply_to_arrays(lambda array: jax.device_put(array, gpu))
    loss, gradient = jax.jit(jax.value_and_grad(att.nll_loss))(there, rows)
    assert {array.device for array in gradient.arrays} == {gpu}
    assert float(loss) == pytest.approx(tn.nll(rows), rel=1e-2)


@pytest.mark.parametrize(
    "build",
    [
        lambda: gtn.mps((4, 4), 2, 3, seed=0),
        lambda: gtn.sbs((4, 4), 2, 3, features="learned", seed=0),
        lambda: gtn.eps((4, 4), 2, 3, seed=0),
        lambda: gtn.sbs((4, 4), 2, 3, features="conv", seed=0),
        lambda: gtn.ttn(att.BornTree.rand(16, 2, seed=0), 2, 3, shape=(4, 4), seed=0),
        lambda: gtn.rbm((4, 4), 2, 3, seed=0),
    ],
)
def test_classifiers_train_as_on_the_cpu(device, build):
    x = np.random.default_rng(0).random((64, 4, 4))
    y, options = (x[:, 0, 0] > 0.5).astype(int), {"epochs": 1, "seed": 0}
    here = build().fit(x, y, **options)
    there = build().fit(x, y, device=device, **options)
    assert not np.allclose(here.scores(x), build().adapt(x).scores(x), atol=1e-2)
    assert_allclose(there.scores(x), here.scores(x), atol=1e-2)
