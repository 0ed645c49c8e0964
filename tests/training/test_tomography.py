"""States are learned with their phases from shots in random bases."""

import numpy as np
import pytest
from quantum_states import fidelity, shuffled_state, unit_vector

import quimb_att as att

TRUE = shuffled_state("circuit", 6)
SHOTS = TRUE.sample(6000, bases="random", seed=0)


def learned(shots, **options):
    return att.BornTree.from_data(shots, seed=0).optimize(shots, seed=0, **options)


@pytest.mark.parametrize("kind", ["ghz", "w", "cluster", "circuit"])
def test_a_state_on_shuffled_qubits(kind):
    true = shuffled_state(kind, 10)
    shots = true.sample(10_000, bases="random", seed=0)
    tn = learned(shots)
    assert fidelity(tn, true) > (0.97 if kind == "circuit" else 0.99)
    assert tn.history[-1].train_nll == pytest.approx(tn.nll(shots), abs=0.02)


@pytest.mark.parametrize("phase", [-1, 1j, np.exp(2.3j)])
def test_a_phase_that_few_shots_bear_on(phase):
    true = shuffled_state("ghz", 12).gate(np.diag([1, phase]), 0, contract=True)
    assert fidelity(learned(true.sample(8000, bases="random", seed=0)), true) > 0.95


@pytest.mark.parametrize("n", [1, 2, 3])
def test_the_smallest_states(n):
    true = att.BornTree.rand(n, 2, dtype="complex128", seed=0)
    assert fidelity(learned(true.sample(4000, bases="random", seed=0)), true) > 0.99


@pytest.mark.parametrize(
    "options",
    [
        {"valid": TRUE.sample(3000, bases="random", seed=1)},
        {"valid": TRUE.sample(3000, seed=1)},
        {"n_starts": 2},
        {"score": lambda candidate: candidate.entropy},
        {"batch_size": 2000},
    ],
)
def test_options_keep_their_meaning(options):
    assert fidelity(learned(SHOTS, **options), TRUE) > 0.95


def test_unmeasured_sites_are_summed_out():
    holes = np.random.default_rng(0).random(SHOTS.shape) < 0.1
    shots = att.Shots(np.where(holes, np.nan, SHOTS.outcomes), SHOTS.bases)
    assert fidelity(learned(shots), TRUE) > 0.95


def test_a_real_tree_gains_phases_and_a_checkpoint_holds_them(tmp_path):
    tn = att.BornTree.rand(6, 2, seed=0)
    tn.optimize(SHOTS, checkpoint=tmp_path / "state.att", seed=0)
    assert fidelity(att.load(tmp_path / "state.att"), TRUE) > 0.95


def test_a_frozen_branch_keeps_its_shape():
    tn = learned(SHOTS)
    branch = next(iter(tn.bipartitions().values()))[0]
    tn.optimize(SHOTS, frozen=[branch], seed=0)
    assert any(branch in sides for sides in tn.bipartitions().values())
    assert fidelity(tn, TRUE) > 0.95


def test_a_real_tree_on_z_shots_has_amplitudes_of_one_sign():
    shots = att.Shots(TRUE.sample(20_000, seed=0), "Z")
    tn = att.BornTree.from_data(shots, dtype="float64", seed=0).optimize(shots, seed=0)
    assert (unit_vector(tn) @ abs(unit_vector(TRUE))) ** 2 > 0.99


def test_a_mixture_refuses_shots():
    with pytest.raises(TypeError, match="mixture"):
        att.BornMixture([TRUE, TRUE]).optimize(SHOTS)
