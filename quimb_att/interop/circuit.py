"""A quantum circuit that prepares a tree's state."""

import numpy as np
import quimb.tensor as qtn

from ..backends import hosted
from ..tree.moves import compress, split
from ..tree.network import read_state
from ..tree.truncation import Truncation

MAX_GATE_QUBITS = 12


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


def tree_to_circuit(tn: qtn.TensorNetworkGenVector) -> qtn.Circuit:
    """A circuit that takes ``|0...0>`` to the tree's normalised state.

    Each tensor becomes one dense unitary on ``2 * ceil(log2(bond))`` qubits or
    fewer, from the middle of the tree outwards. No ancilla is needed.

    Sites must have two states, and bonds at most 64.

    Returns
    -------
    quimb.tensor.Circuit
        Qubit ``i`` is the site ``tn.sites[i]``.
    """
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

    circuit = qtn.Circuit(tn.nsites)
    for tensor, widths, qubits in reversed(gates):
        circuit.apply_gate_raw(phase * _unitary(tensor, widths), qubits)
        phase = 1.0
    return circuit
