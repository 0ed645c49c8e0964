"""Samples have a column's step, its repeated values and its range."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import quimb_att as att


def start(**columns):
    return att.BornTree.from_data(pd.DataFrame(columns), seed=0)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.sampled_from([1, 5, 25, 10_000]),
    st.integers(0, 3),
    st.sampled_from([30, 3000]),
    st.sampled_from(["f4", "f8"]),
    st.integers(0, 99),
)
def test_samples_keep_the_step_and_the_range(step, decimals, spread, dtype, seed):
    counts = np.rint(np.random.default_rng(seed).gamma(2, spread, 200) - spread)
    step = min(step, 5) if dtype == "f4" else step
    values = (counts * step / 10**decimals).astype(dtype)
    drawn = start(x=values).sample(2000, seed=0).x.to_numpy()
    on_step = (np.rint(drawn * 10.0**decimals / step) * step / 10**decimals).astype(
        dtype
    )
    np.testing.assert_array_equal(drawn, on_step)
    assert values.min() <= drawn.min() and drawn.max() <= values.max()


def test_probabilities_sum_to_one_over_all_integers_off_the_step_too():
    tn = start(x=5 * np.random.default_rng(0).integers(100, size=400))
    p = np.exp(tn.log_prob(pd.DataFrame({"x": np.arange(-2000, 2000)})))
    assert p.min() > 0
    assert p.sum() == pytest.approx(1, abs=1e-6)
    assert p[::5].sum() == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("whole", [True, False])
def test_scattered_values_that_recur_are_kept_with_their_frequencies(whole):
    rng = np.random.default_rng(0)
    amounts = rng.integers(100, 30_000, 120) + (not whole) * rng.random(120)
    gain = rng.choice(amounts, 6000, p=rng.dirichlet(np.full(120, 5)))
    drawn = start(gain=gain).sample(60_000, seed=0).gain
    shares = pd.Series(gain).value_counts(normalize=True)
    assert (
        abs(drawn.value_counts(normalize=True).sub(shares, fill_value=0)).sum() < 0.07
    )


@pytest.mark.parametrize("copies", ["once", "thrice", "resampled"])
def test_no_value_is_copied_for_its_rows_being_repeated(copies):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=500), rng.integers(10**7, size=500)
    rows = {"once": np.arange(500), "thrice": np.arange(1500) % 500}
    rows = rows.get(copies, rng.integers(500, size=1500))
    drawn = start(x=x[rows], y=y[rows]).sample(500, seed=0)
    assert np.isin(drawn.x, x).sum() + np.isin(drawn.y, y).sum() <= 2
