"""Shots in any basis, and measurements as quimb and qiskit hand them over."""

import collections

import jax
import numpy as np
import pytest
import quimb.tensor as qtn
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from quantum_states import PAULI_STATES, outcome_table, shot_probabilities, unit_vector
from scipy import stats

import quimb_att as att

TREE = att.BornTree.rand(4, 3, dtype="complex128", seed=0)
BITS = TREE.sample(300, seed=0)
STRINGS = ["".join(map(str, row)) for row in BITS]


def unitaries(shape, size, rng):
    count = int(np.prod(shape))
    return stats.unitary_group.rvs(size, count, rng).reshape(*shape, size, size)


@given(
    st.integers(1, 5),
    st.sampled_from([None, 2, 3]),
    st.sampled_from(["float64", "complex128"]),
    st.sampled_from([0, 0.3]),
    st.integers(0, 99),
)
def test_a_shots_probability_is_that_of_the_dense_vector(n, size, dtype, holes, seed):
    rng = np.random.default_rng(seed)
    tn = att.BornTree.rand(n, 3, phys_dim=size or 2, dtype=dtype, seed=seed)
    bases = unitaries((6, n), size, rng) if size else rng.choice(list("XYZ"), (6, n))
    outcomes = rng.integers(size or 2, size=(6, n)).astype(float)
    outcomes[rng.random((6, n)) < holes] = np.nan
    expected = shot_probabilities(unit_vector(tn), outcomes, bases)
    shots = att.Shots(outcomes, bases)
    assert_allclose(np.exp(tn.log_prob(shots)), expected, rtol=1e-8)
    assert att.nll_loss(tn, shots) == pytest.approx(-np.log(expected).mean())
    assert tn.nll(shots[2:]) == pytest.approx(-np.log(expected[2:]).mean())


def test_every_shot_may_have_its_own_unitaries():
    bases = unitaries((20_000, 4), 2, np.random.default_rng(0))
    shots = TREE.sample(20_000, bases=bases, seed=0)
    expected = shot_probabilities(unit_vector(TREE), shots.outcomes[-9:], bases[-9:])
    assert_allclose(np.exp(TREE.log_prob(shots)[-9:]), expected, rtol=1e-8)
    learned = att.BornTree.from_data(shots, seed=0).optimize(shots, seed=0)
    assert abs(np.vdot(unit_vector(learned), unit_vector(TREE))) ** 2 > 0.99


@pytest.mark.parametrize("convert", [torch.tensor, jax.numpy.asarray])
def test_the_loss_of_shots_on_other_backends(convert):
    shots, tn = TREE.sample(20, bases="random", seed=0), TREE.copy()
    tn.apply_to_arrays(lambda array: convert(np.array(array)))
    assert float(att.nll_loss(tn, shots)) == pytest.approx(TREE.nll(shots), rel=1e-4)


@pytest.mark.parametrize("mixed", [False, True])
def test_samples_in_any_bases_pass_chi_squared(mixed):
    trees = [TREE, att.BornTree.rand(4, 2, seed=1)][: 1 + mixed]
    model = att.BornMixture(trees) if mixed else TREE
    shots = model.sample(20_000, bases=["XYZY", "YXXZ"] * 10_000, seed=0)
    for part in shots[::2], shots[1::2]:
        tables = [outcome_table(unit_vector(tree), part.bases[0]) for tree in trees]
        counts = np.bincount(part.outcomes @ [8, 4, 2, 1], minlength=16)
        expected = len(part) * np.mean(tables, 0).ravel()
        assert stats.chisquare(counts, expected).pvalue > 1e-3


@pytest.mark.parametrize(
    ("outcomes", "bases"),
    [
        (["0110", "1000"], ["xyzx", "XYZX"]),
        ([[1, -1, -1, 1], [-1, 1, 1, 1]], "XYZX"),
        ({"0110": 1, "10 00": 1}, list("XYZX")),
        (["0110", "1000"], np.array([list("XYZX")] * 2, object)),
        (["0110", "1000"], ["X", PAULI_STATES["Y"], np.eye(2), "X"]),
        (["0110", "1000"], np.array([PAULI_STATES[b] for b in "XYZX"]).round(5)),
    ],
)
def test_each_spelling_gives_the_same_shots(outcomes, bases):
    expected = outcome_table(unit_vector(TREE), "XYZX").ravel()[[6, 8]]
    found = np.exp(TREE.log_prob(att.Shots(outcomes, bases)))
    assert_allclose(found, expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("outcomes", "bases", "message"),
    [
        ([[0, 1]], "XQ", "not 'Q'"),
        ([[0, 1]], "XYZ", "1 shots of 2 sites"),
        ([[0, 2]], "XY", "0 to 1"),
        ([[0, 1]], [[0, 2]], "are numbers"),
        ([[0, 1]], np.ones((2, 2)), "not unitary"),
        (["01", "011"], "XY", "row 1 has 3"),
        ([[0, 1]], "XY", "has 4 sites"),
    ],
)
def test_bad_shots_are_refused(outcomes, bases, message):
    with pytest.raises(ValueError, match=message):
        TREE.log_prob(att.Shots(outcomes, bases))


def test_other_queries_take_only_z_shots():
    assert_allclose(TREE.cell_log_prob(att.Shots(BITS, "Z")), TREE.cell_log_prob(BITS))
    with pytest.raises(TypeError, match="other bases than Z"):
        TREE.impute(att.Shots(BITS, "X"))
    with pytest.raises(ValueError, match="given"):
        TREE.log_prob(att.Shots(BITS, "X"), given=[0])


@pytest.mark.parametrize(
    "make",
    [
        lambda: STRINGS,
        lambda: iter(STRINGS),
        lambda: np.array(STRINGS),
        lambda: ((list(row), 0.1) for row in BITS),
    ],
)
def test_strings_and_tuples_are_rows(make):
    assert_array_equal(TREE.log_prob(make()), TREE.log_prob(BITS))
    found, expected = (
        att.BornTree.from_data(rows(), seed=0).optimize(rows(), max_sweeps=2, seed=0)
        for rows in (make, lambda: BITS)
    )
    assert_array_equal(found.log_prob(BITS), expected.log_prob(BITS))


def test_a_mapping_holds_counts():
    tally, (rows, counts) = (
        collections.Counter(STRINGS),
        np.unique(BITS, False, False, True, 0),
    )
    assert TREE.nll(tally) == pytest.approx(TREE.nll(BITS))
    assert att.nll_loss(TREE, tally) == pytest.approx(TREE.nll(BITS))
    found = att.BornTree.from_data(tally, seed=0).optimize(tally, seed=0)
    expected = att.BornTree.from_data(rows, counts=counts, seed=0)
    expected.optimize(rows, counts=counts, seed=0)
    assert_allclose(found.log_prob(BITS), expected.log_prob(BITS))
    with pytest.raises(ValueError, match="own counts"):
        found.optimize(tally, counts=counts)


def test_quimbs_own_samples_keep_their_qubits():
    circuit = qtn.Circuit(3)
    circuit.apply_gates([("X", 0), ("H", 1)])
    for samples in (
        circuit.sample(200, seed=0, optimize="greedy"),
        qtn.MPS_computational_state("100").sample(9),
    ):
        samples = list(samples)
        tn = att.BornTree.from_data(samples).optimize(samples)
        assert tn.marginal([0, 2])[1, 0] > 0.85


def test_numbers_as_text_stay_one_row_where_a_state_has_two_digits():
    tn = att.BornTree.rand(2, 2, phys_dim=12, seed=0)
    assert_array_equal(tn.log_prob(["10", "11"]), tn.log_prob([10, 11]))


def test_a_used_generator_is_named():
    rows = iter(STRINGS)
    with pytest.raises(ValueError, match="used up"):
        att.BornTree.from_data(rows).optimize(rows)
