"""A quantum circuit that prepares a tree's state."""

from typing import Any, NamedTuple

import numpy as np
import quimb.tensor as qtn

from ..backends import hosted
from ..tree.moves import compress, split
from ..tree.network import read_state
from ..tree.random import gaussian
from ..tree.state import unit
from ..tree.truncation import Truncation

MAX_GATE_QUBITS = 12
_SYNTHESIS_ERROR = 1e-10


def _qubits_for(size: int) -> int:
    return (size - 1).bit_length()


def _unitary(isometry: np.ndarray, widths: tuple[int, int]) -> np.ndarray:
    """Complete an ``(up, left, right)`` isometry on registers of these widths.

    Its input is on the last qubits, so it is the unitary's first columns.
    """
    up, left, right = isometry.shape
    padded = np.zeros((2 ** widths[0], 2 ** widths[1], up), complex)
    padded[:left, :right] = isometry.transpose(1, 2, 0)
    columns = padded.reshape(-1, up)
    unitary = np.linalg.qr(columns, mode="complete").Q
    unitary[:, :up] = columns
    return unitary


class _Gate(NamedTuple):
    """A unitary on some ``qubits``, of which only the last ``inputs`` are not zero."""

    unitary: np.ndarray
    qubits: list[int]
    inputs: int


def _gates(tn: qtn.TensorNetworkGenVector) -> list[_Gate]:
    """One gate for each tensor, from the middle of the tree outwards."""
    state = read_state(tn, hosted).astype(np.complex128)
    for leaf, site in enumerate(tn.sites):
        if state.size(leaf) > 2:
            raise ValueError(
                f"A circuit needs two-state sites, but {site!r} has {state.size(leaf)}."
            )
    exact = Truncation(cutoff=0.0)
    compress(state, exact)
    root = state.canonize(state.topology.middle())
    topology = state.topology
    # Splitting the centre keeps its gates as narrow as the others.
    first = topology.legs[root][0]
    centre = state.facing(root, first)
    weights, isometry = split(centre, (0, 1, 2), 1, **exact.options(centre))
    inner, top = -1, -2
    steps = [
        (edge, topology.others(node, edge), state.facing(node, edge))
        for node, edge in reversed(topology.descent(root))
    ]
    steps += [
        (inner, topology.others(root, first), isometry),
        (top, [inner, first], weights[None]),
    ]

    # A bond's value waits on some of the qubits of the sites beyond it.
    registers = {leaf: [leaf][: leaf < tn.nsites] for leaf in range(topology.n_leaves)}
    gates = []
    phase = 1.0
    for up, (left, right), tensor in steps:
        qubits = registers[left] + registers[right]
        if len(qubits) > MAX_GATE_QUBITS:
            raise ValueError(
                f"This tree needs a gate on {len(qubits)} qubits, past the limit of "
                f"{MAX_GATE_QUBITS}. Compress it first: tn.compress(max_bond=64)."
            )
        registers[up] = qubits[len(qubits) - _qubits_for(len(tensor)) :]
        if qubits:
            gates.append(
                (tensor, (len(registers[left]), len(registers[right])), qubits)
            )
        else:
            phase *= tensor.item()

    phases = [phase] + [1.0] * (len(gates) - 1)
    return [
        _Gate(own * _unitary(tensor, widths), qubits, _qubits_for(len(tensor)))
        for own, (tensor, widths, qubits) in zip(phases, gates[::-1], strict=True)
    ]


def _is_right(instruction: Any, columns: np.ndarray) -> bool:
    """Whether qiskit's gates for an isometry map a random input as it does."""
    from qiskit import QuantumCircuit, transpile
    from qiskit.quantum_info import Statevector
    from qiskit.transpiler import TranspilerError

    trial = QuantumCircuit(instruction.num_qubits)
    trial.append(instruction, trial.qubits)
    try:
        trial = transpile(trial, basis_gates=["u", "cx"], optimization_level=0)
    except TranspilerError:
        return False
    given = unit(gaussian(columns.shape[1:], complex, np.random.default_rng(0)))[0]
    found = Statevector(np.pad(given, (0, len(columns) - len(given)))).evolve(trial)
    return abs(np.vdot(columns @ given, found.data)) > 1 - _SYNTHESIS_ERROR


def _instruction(gate: _Gate) -> Any:
    """qiskit's isometry, which takes fewer CX than its unitary, where that is right.

    In qiskit 2.6 its synthesis fails, or is wholly wrong, for some tensors that have
    entries near 1e-4 or 1e-7.
    """
    from qiskit.circuit.library import Isometry, UnitaryGate

    columns = gate.unitary[:, : 2**gate.inputs]
    if gate.inputs < len(gate.qubits):
        isometry = Isometry(columns, 0, 0)
        if _is_right(isometry, columns):
            return isometry
    return UnitaryGate(gate.unitary)


def tree_to_qiskit(tn: qtn.TensorNetworkGenVector) -> Any:
    """A qiskit circuit that takes ``|0...0>`` to the tree's normalised state.

    Each tensor is an isometry, which ``qiskit.transpile`` turns into a device's gates.
    That may lose the global phase. It needs the ``qiskit`` extra, sites of two states,
    and bonds of at most 64.

    Returns
    -------
    qiskit.QuantumCircuit
        Qubit ``i`` is the site ``tn.sites[i]``. qiskit writes qubit 0 last, so its
        bitstrings and state vectors are in the reverse of the tree's order.
    """
    from qiskit import QuantumCircuit

    circuit = QuantumCircuit(tn.nsites)
    for gate in _gates(tn):
        circuit.append(_instruction(gate), gate.qubits[::-1])
    return circuit


def _decomposed(tn: qtn.TensorNetworkGenVector) -> qtn.Circuit:
    from qiskit import transpile

    # Higher levels round gates off, and may leave the qubits permuted.
    plain = transpile(tree_to_qiskit(tn), basis_gates=["u", "cx"], optimization_level=1)
    circuit = qtn.Circuit(tn.nsites)
    for step in plain.data:
        qubits = [plain.find_bit(qubit).index for qubit in step.qubits]
        name = {"u": "U3", "cx": "CX"}[step.name]
        circuit.apply_gate(name, params=step.params, qubits=qubits)
    return circuit


def tree_to_circuit(
    tn: qtn.TensorNetworkGenVector, *, decompose: bool = False
) -> qtn.Circuit:
    """A circuit that takes ``|0...0>`` to the tree's normalised state.

    Each tensor becomes one dense unitary on ``2 * ceil(log2(bond))`` qubits or
    fewer, from the middle of the tree outwards. No ancilla is needed.

    Sites must have two states, and bonds at most 64.

    Parameters
    ----------
    decompose : bool
        Use one-qubit gates and CX alone, at any global phase. It needs qiskit.

    Returns
    -------
    quimb.tensor.Circuit
        Qubit ``i`` is the site ``tn.sites[i]``.
    """
    if decompose:
        return _decomposed(tn)
    circuit = qtn.Circuit(tn.nsites)
    for unitary, qubits, _ in _gates(tn):
        circuit.apply_gate_raw(unitary, qubits)
    return circuit
