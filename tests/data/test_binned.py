"""Quantities: true densities, whatever the values."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from schemas import fill_expected, states_given
from scipy import integrate, stats

from quimb_att.data import Given, Interval, Schema


def fitted(values, kind="auto", counted=False):
    """Return a schema, and the column's density with the states' masses or counts."""
    schema = Schema.infer(np.reshape(values, (-1, 1)), columns=kind)
    codes = schema.encode(np.reshape(values, (-1, 1))).codes[:, 0]
    p = np.bincount(codes, minlength=schema.sizes[0]) / len(codes)
    p = schema.smooth[0].masses if schema.smooth and not counted else p

    def density(x):
        codes, log_density = schema.encode(np.reshape(x, (-1, 1)))
        return p[codes[:, 0]] * np.exp(log_density)

    return schema, p, density


def draw(schema, p, n):
    rng = np.random.default_rng(0)
    return schema.decode(rng.choice(len(p), size=(n, 1), p=p), rng)[:, 0]


@pytest.mark.parametrize(
    "truth", [stats.norm(5, 2), stats.lognorm(1.5), stats.uniform(), stats.t(2)]
)
def test_the_density_is_near_the_truth(truth):
    train, test = truth.rvs((2, 5000), random_state=0)
    schema, p, density = fitted(train)
    assert 8 <= len(schema.labels(0)) <= 32
    assert np.mean(truth.logpdf(test) - np.log(density(test))) < 0.03
    samples = draw(schema, p, 5000)
    assert len(set(samples)) == 5000
    assert stats.kstest(samples, truth.cdf).statistic < 0.03
    assert np.isfinite(truth.logpdf(samples)).all()


def test_the_density_integrates_to_one():
    _, _, density = fitted(np.random.default_rng(0).normal(size=300))
    grid = np.linspace(-12, 12, 400_001)
    assert integrate.trapezoid(density(grid), grid) == pytest.approx(1, abs=1e-3)


def test_whole_numbers_have_probabilities_that_sum_to_one():
    train = np.random.default_rng(0).negative_binomial(3, 0.05, size=2000)
    schema, p, density = fitted(train)
    assert density(np.arange(-(10**5), 10**5)).sum() == pytest.approx(1, abs=1e-8)
    samples = draw(schema, p, 100_000)
    assert samples.dtype == train.dtype
    expected = density(np.arange(100)) * len(samples)
    counts = np.bincount(samples)[:100]
    assert (abs(counts - expected) <= 5 * np.sqrt(expected)).all()


def test_a_mostly_zero_amount():
    rng = np.random.default_rng(0)
    amounts = rng.uniform(1000, 2000, 4000) * (rng.random(4000) < 0.05)
    schema, p, density = fitted(amounts, counted=True)
    assert schema.labels(0)[0] == 0
    assert density(0.0) == pytest.approx((amounts == 0).mean(), rel=1e-5)
    assert density(np.linspace(1050, 1950, 99)).mean() == pytest.approx(5e-5, rel=0.2)
    samples = draw(schema, p, 20_000)
    assert (samples == 0).mean() == pytest.approx(0.95, abs=0.01)
    assert ((samples > 0) & (samples < 900)).mean() < 1e-3


def test_rounding_makes_no_atoms_and_clusters_stay_apart():
    rng = np.random.default_rng(0)
    values = rng.normal(size=3000).round(1) + 100 * rng.integers(2, size=3000)
    schema, p, _ = fitted(values)
    assert all(isinstance(label, Interval) for label in schema.labels(0))
    assert (abs(draw(schema, p, 20_000) - 50) < 40).mean() < 1e-3


def test_far_values_score_ever_lower():
    schema, _, _ = fitted(np.random.default_rng(0).random(100))
    scores = schema.encode([[0.99], [2], [1e6], [1e200]]).log_density
    assert np.isfinite(scores).all()
    assert (np.diff(scores) < 0).all()


numbers = st.one_of(
    st.floats(-1e300, 1e300),
    st.floats(-3, 3, width=16),
    st.sampled_from([0.0, 1.0, 100.0, 1 + 2**-52, 5e-324]),
)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(
    st.one_of(
        st.lists(st.tuples(kind, st.integers(1, 30)), min_size=1, max_size=25)
        for kind in (numbers, st.integers(-20, 120), st.integers(-(2**49), 2**49))
    )
)
@example([(0.0, 1), (1.46e299, 1)])
@example([(-1e300, 1), (1e300, 1)])
def test_any_column_is_consistent(pairs):
    values = np.repeat(*zip(*pairs, strict=True))
    kind = "continuous" if values.dtype.kind == "f" else "integer"
    schema, p, _ = fitted(values, kind)
    assert Schema.from_json(schema.to_json()) == schema
    assert np.isfinite(schema.encode(values[:, None]).log_density).all()
    states = np.flatnonzero(p).repeat(20)[:, None]
    for table in schema.bases.values():
        np.testing.assert_allclose(table.T @ table, np.eye(table.shape[1]), atol=1e-9)
    codes, log_density = schema.encode(schema.decode(states, np.random.default_rng(0)))
    np.testing.assert_array_equal(codes, states)
    assert np.isfinite(log_density).all()


def test_mean_and_median_agree_with_draws():
    schema, p, _ = fitted(np.random.default_rng(0).gamma(2, size=2000))
    posterior = np.random.default_rng(1).dirichlet(np.ones(len(p)))
    samples = draw(schema, posterior, 200_000)
    [[mean]] = fill_expected(schema, [[np.nan]], [posterior[None]], "mean")
    [[median]] = fill_expected(schema, [[np.nan]], [posterior[None]], "mode")
    assert mean == pytest.approx(samples.mean(), rel=0.01)
    assert (samples < median).mean() == pytest.approx(0.5, abs=0.005)


def test_evidence_is_a_value_or_an_interval():
    schema, _, _ = fitted(np.random.default_rng(0).normal(size=500))
    (state,) = states_given(schema, {0: 0.3}).values()
    interval = schema.labels(0)[schema.bins[0][state]]
    assert interval.low <= 0.3 < interval.high
    mask = Given.read(schema, {0: interval}).masks[0]
    np.testing.assert_allclose(mask, schema.bins[0] == schema.bins[0][state])
    rows = schema.decode(np.full((3, 1), state), np.random.default_rng(0), {0: 0.3})
    assert rows.tolist() == [[0.3]] * 3
    with pytest.raises(ValueError, match=r"'high' for site 0.*continuous"):
        states_given(schema, {0: "high"})
