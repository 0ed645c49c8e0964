"""The methods of an MPS, and circuits of small gates, against dense vectors."""

import numpy as np
import pytest
import quimb as qu
import quimb.tensor as qtn
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from qiskit import qasm2, transpile
from qiskit.quantum_info import Statevector
from quantum_states import shuffled_state, unit_vector

import quimb_att as att

trees = st.builds(
    lambda n, dtype, seed: 3 * att.BornTree.rand(n, 3, dtype=dtype, seed=seed),
    st.integers(2, 7),
    st.sampled_from(["float64", "complex128"]),
    st.integers(0, 99),
)
TREE = att.BornTree.rand(6, 3, structure="chain", seed=0)


def table_of(tn):
    return tn.to_dense().reshape([2] * tn.nsites)


@given(trees, st.lists(st.integers(0, 1), min_size=7))
def test_amplitudes(tn, bits):
    bits, tn.exponent = bits[: tn.nsites], 1.0
    expected = table_of(tn)[tuple(bits)]
    assert tn.amplitude(bits) == pytest.approx(expected)
    assert tn.amplitude("".join(map(str, bits))) == pytest.approx(expected)


@given(trees)
def test_schmidt_values(tn):
    cuts = {bond: sides[0] for bond, sides in tn.bipartitions().items()}
    for bond, side in (cuts | {"k1": [1]}).items():
        matrix = np.moveaxis(table_of(tn) / 3, list(side), range(len(side)))
        expected = np.linalg.svdvals(matrix.reshape(2 ** len(side), -1)) ** 2
        for found in tn.schmidt_values(bond), tn.schmidt_values(side):
            assert_allclose(found, expected[: len(found)], atol=1e-12)


def test_a_number_cuts_as_on_an_mps():
    assert_allclose(TREE.schmidt_values(3), TREE.to_mps().schmidt_values(3)[:3])
    with pytest.raises(ValueError, match="No bond"):
        att.BornTree.rand(30, 2, structure="chain").schmidt_values(range(0, 30, 2))
    with pytest.raises(ValueError, match="some of the tree's sites"):
        TREE.schmidt_values([0, 99])


@given(trees, st.integers(0, 1))
def test_a_measurement_projects(tn, outcome):
    expected = table_of(tn).copy()
    expected[:, 1 - outcome] = 0
    assert_allclose(
        table_of(tn.measure(1, outcome=outcome, renorm=False)[1]), expected, atol=1e-12
    )
    expected /= np.linalg.norm(expected)
    rest = tn.measure(1, remove=True, outcome=outcome)[1]
    assert_allclose(table_of(rest), expected[:, outcome], atol=1e-12)
    assert tn.measure_(1, outcome=outcome) == (outcome, tn)
    assert_allclose(table_of(tn), expected, atol=1e-12)
    with pytest.raises(ValueError, match="probability zero"):
        tn.measure(1, outcome=1 - outcome)


def test_outcomes_come_with_their_probabilities():
    rng, chance = np.random.default_rng(0), (table_of(TREE)[:, :, 1] ** 2).sum()
    outcomes = [TREE.measure(2, get="outcome", seed=rng) for _ in range(1000)]
    assert np.mean(outcomes) == pytest.approx(chance, abs=0.05)


@given(trees, st.sampled_from(["float64", "complex128"]))
def test_an_mpo_gives_a_tree(tn, dtype):
    mpo = qtn.MPO_rand(tn.nsites, 2, dtype=dtype, seed=0)
    found = tn.gate_with_mpo(mpo)
    assert_allclose(found.to_dense(), mpo.to_dense() @ tn.to_dense(), atol=1e-9)
    assert found.bipartitions() == tn.bipartitions()
    assert max(tn.gate_with_mpo(mpo, max_bond=2).ind_sizes().values()) == 2


def test_an_mpo_on_some_sites_and_another_backend():
    gate, tn = qu.rand_uni(4), TREE.copy()
    mpo = qtn.MatrixProductOperator.from_dense(gate, sites=[1, 4], L=6)
    tn.apply_to_arrays(lambda array: torch.tensor(array.copy()))
    found = tn.gate_with_mpo_(mpo).to_dense().numpy()
    assert_allclose(found, TREE.gate(gate, (1, 4)).to_dense(), atol=1e-9)


@pytest.mark.parametrize(
    "run",
    [
        lambda: qtn.DMRG2(qtn.MPO_ham_heis(6), p0=TREE).solve(),
        lambda: qtn.DMRG1(qtn.MPO_ham_heis(6), p0=TREE).solve(),
        lambda: qtn.TEBD(TREE, qtn.ham_1d_heis(6)),
    ],
)
def test_chain_algorithms_show_the_way_forward(run):
    with pytest.raises(NotImplementedError, match=r"to_mps.*TreeDMRG"):
        run()


def prepared(tn):
    circuit = transpile(tn.to_qiskit(), basis_gates=["u", "cx"])
    text = qasm2.dumps(circuit)
    circuit = qasm2.loads(text, custom_instructions=qasm2.LEGACY_CUSTOM_INSTRUCTIONS)
    return Statevector(circuit).reverse_qargs().data


@settings(max_examples=10)
@given(trees)
def test_circuits_of_small_gates_prepare_the_state(tn):
    circuit = tn.to_circuit(decompose=True)
    assert {gate.label for gate in circuit.gates} <= {"U3", "CX"}
    for vector in prepared(tn), unit_vector(circuit):
        assert abs(np.vdot(vector, unit_vector(tn))) > 1 - 1e-9


@pytest.mark.parametrize("kind", ["ghz", "w", "cluster", "circuit"])
@pytest.mark.parametrize("noise", [0, 1e-9, 1e-7, 1e-5, 1e-3])
def test_circuits_of_states_with_structure(kind, noise):
    tn, rng = shuffled_state(kind, 8), np.random.default_rng(0)
    tn.expand_bond_dimension_(4 if noise else 1)
    tn.apply_to_arrays(lambda array: array + noise * rng.normal(size=array.shape))
    assert abs(np.vdot(prepared(tn), unit_vector(tn))) > 1 - 1e-7
