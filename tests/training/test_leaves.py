"""Learned leaves: smooth numbers, grey levels and many labels."""

import jax
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import quimb_att as att
from quimb_att.search import Batch, FixedRate, Likelihood


def fit(data, seed=0, **options):
    return att.BornTree.from_data(data, seed=seed).optimize(data, seed=seed, **options)


def chained(rows, rng):
    """Five normal columns, each 0.9 times the last plus noise, and their law."""
    covariance = 0.9 ** abs(np.subtract.outer(*[np.arange(5)] * 2))
    law = stats.multivariate_normal(cov=covariance)
    return law.rvs(rows, rng), law


@pytest.fixture(scope="module")
def trained():
    data, law = chained(4000, np.random.default_rng(0))
    return fit(data[:2000]), data[2000:], law


def test_a_smooth_law_is_learned_closely(trained):
    tn, test, law = trained
    # The columns share 3.3 nats.
    assert law.logpdf(test).mean() + tn.nll(test) < 0.3


def dense_log_prob(tn, codes):
    """From quimb's own dense vector, and the columns' bases."""
    psi = tn.to_dense().reshape(tn.schema.dims)
    logs = []
    for row in codes:
        left = psi
        for site in np.flatnonzero(row >= 0)[::-1].tolist():
            table = tn.schema.bases.get(site, np.eye(psi.shape[site]))
            left = np.tensordot(left, table[row[site]], (site, 0))
        logs.append(np.log(np.sum(abs(left) ** 2) / np.sum(abs(psi) ** 2)))
    return np.array(logs)


@pytest.fixture(scope="module")
def mixed():
    rng = np.random.default_rng(0)
    x, kind = rng.normal(size=200), rng.integers(20, size=200)
    frame = pd.DataFrame(
        {
            "x": x,
            "y": x + rng.normal(size=200),
            "kind": kind.astype(str),
            "odd": kind % 2,
        }
    )
    holed = frame[:40].mask(rng.random((40, 4)) < 0.3)
    return fit(frame), frame[:40], holed


@pytest.mark.parametrize("backend", [np.asarray, torch.tensor, jax.numpy.asarray])
@pytest.mark.parametrize("holes", [False, True])
def test_scores_and_the_loss_equal_the_dense_vectors(mixed, backend, holes):
    tn, rows = mixed[0].copy(), mixed[1 + holes]
    codes, inside = tn.schema.encode(rows)
    truth = dense_log_prob(tn, codes) + inside
    tn.apply_to_arrays(backend)
    np.testing.assert_allclose(tn.log_prob(rows), truth, atol=1e-3)
    assert float(att.nll_loss(tn, rows)) == pytest.approx(-truth.mean(), abs=1e-3)


def test_the_amplitude_network_has_the_bases(mixed):
    tn, rows, _ = mixed
    amplitudes = att.amplitude_network(tn, rows).contract(output_inds=["batch"]).data
    truth = dense_log_prob(tn, tn.schema.encode(rows).codes)
    np.testing.assert_allclose(np.log(abs(amplitudes) ** 2), truth, atol=1e-8)


def test_posteriors_and_fillings_follow_the_scores(mixed):
    tn = mixed[0]
    grid = np.linspace(-8, 8, 40_001)
    density = np.exp(tn.log_prob(pd.DataFrame({"x": grid, "y": 1.0}), given=["y"]))
    mean = np.average(grid, weights=density)
    assert tn.impute({"y": 1.0}, method="mean")["x"] == pytest.approx(mean, abs=0.02)
    for drawn in (
        tn.impute(pd.DataFrame({"y": np.ones(4000)}), seed=0),
        tn.sample(4000, given={"y": 1.0}, seed=0),
    ):
        below = np.interp(drawn.x, grid, density.cumsum() / density.sum())
        assert stats.kstest(below, "uniform").statistic < 0.03


def test_every_way_to_train_takes_smooth_columns(trained):
    _, data, _ = trained
    data = data[:300]
    start = att.BornTree.from_data(data, structure="chain", seed=0)
    paper = start.copy()
    att.BMIGuidedOptimizer.paper(
        paper, data, max_bond=4, learning_rate=0.05, seed=0
    ).run(3)
    batch = Batch.of(start.schema.encode(data).codes, start.arrays[0])
    for tn in (
        paper,
        start.sweep(Likelihood(batch, FixedRate(0.05), 10), sweeps=3, rewire=False),
        start.copy().optimize(data, batch_size=200, seed=0),
        start.copy().optimize(np.where(data > 1.2, np.nan, data), seed=0),
        start.copy()
        .optimize(data, rewire=False, seed=0)
        .optimize(data, frozen=[(0, 1)], seed=0),
        att.BornMixture.from_data(data, n_trees=2, seed=0).optimize(data, seed=0),
    ):
        assert tn.nll(data) < start.nll(data) - 1


@pytest.mark.parametrize("seed", range(3))
def test_one_clusters_giants_stay_out_of_anothers_mean(seed):
    rng = np.random.default_rng(seed)
    kind = rng.choice(3, 1000, p=[0.45, 0.53, 0.02])
    x = rng.lognormal(np.array([2, 6, 12])[kind], 0.7)
    frame = pd.DataFrame({"kind": kind, "x": x})
    means = fit(frame).impute(pd.DataFrame({"kind": range(3)}), method="mean").x
    np.testing.assert_allclose(means, frame.groupby("kind").x.mean(), rtol=0.5)


def test_a_relation_holds_in_the_tail():
    rng = np.random.default_rng(0)
    x = rng.lognormal(1, 1, 3000)
    tn = fit(pd.DataFrame({"x": x, "y": 2 * x + rng.normal(0, 0.1, 3000)}))
    filled = tn.impute(pd.DataFrame({"x": [1.0, 13, 20, 40]}), method="mean")
    np.testing.assert_allclose(filled.y, 2 * filled.x, rtol=0.15)


def test_grey_levels_are_smooth_and_codes_are_not():
    rng = np.random.default_rng(0)
    walks = rng.normal(0, 12, (2000, 3)).cumsum(1) + rng.uniform(0, 255, (2000, 1))
    code = rng.integers(150, size=2000)
    data = np.c_[walks.clip(0, 255), code, rng.integers(3, size=150)[code]].astype("u1")
    tn = fit(data)
    assert list(tn.schema.smooth) == [0, 1, 2]
    assert tn.schema.labels(0) == tuple(range(256))
    drawn = tn.sample(2000, seed=0)
    assert np.isin(drawn[:, 3:] @ [3, 1], data[:, 3:] @ [3, 1]).mean() > 0.98
    steps = [np.median(abs(np.diff(x[:, :3] * 1.0))) for x in (drawn, data)]
    # Between independent columns they would be nine times as large.
    assert steps[0] < 1.5 * steps[1]
    assert tn.marginal(0)[7] == pytest.approx(tn.probability({0: 7}))


def test_a_city_keeps_its_country_beside_a_stronger_link():
    rng = np.random.default_rng(0)
    home = rng.choice(150, 4000, p=rng.dirichlet(np.ones(150)))
    work = np.where(
        rng.random(4000) < 0.5,
        home // 5 * 5 + rng.integers(5, size=4000),
        rng.integers(150, size=4000),
    )
    country = rng.choice(4, 150, p=[0.8, 0.1, 0.05, 0.05])
    frame = pd.DataFrame(
        {"home": home, "work": work, "in": country[home], "at": country[work]}
    ).map("c{}".format)
    pairs = frame.value_counts(["home", "in"]).loc[lambda n: n >= 10].index.to_frame()
    right = np.exp(fit(frame).log_prob(pairs, given=["home"]))
    assert right.min() > 0.9 and right.mean() > 0.99


@pytest.mark.parametrize("groups", [15, 300])
def test_two_columns_of_many_labels_keep_a_relation_of_any_rank(groups):
    rng, each = np.random.default_rng(0), 300 // groups
    a = rng.integers(300, size=12_000)
    b = rng.permutation(300)[a % groups * each + rng.integers(each, size=len(a))]
    frame = pd.DataFrame({"a": a, "b": b}).map("x{}".format)
    assert fit(frame[2000:]).nll(frame[:2000]) < np.log(300 * each) + 0.2
