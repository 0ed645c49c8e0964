"""Known states on shuffled qubits, and the exact probabilities of shots."""

import functools

import numpy as np
import quimb as qu
import quimb.tensor as qtn
from scipy.stats import unitary_group

import quimb_att as att

PAULI_STATES = {
    letter: np.linalg.eigh(-qu.pauli(letter).toarray())[1] for letter in "XYZ"
}


def chain_state(kind, n, rng):
    """The MPS of "ghz", "w", "cluster", or a random "circuit" of depth 3."""
    if kind == "w":
        return qtn.MPS_w_state(n)
    if kind == "ghz":
        return qtn.MPS_ghz_state(n)
    circuit = qtn.CircuitMPS(n)
    if kind == "cluster":
        circuit.apply_gates([("H", i) for i in range(n)])
        circuit.apply_gates([("CZ", i, i + 1) for i in range(n - 1)])
    for layer in range(3 * (kind == "circuit")):
        for i in range(layer % 2, n - 1, 2):
            circuit.apply_gate_raw(unitary_group.rvs(4, random_state=rng), [i, i + 1])
    return circuit.psi


def shuffled_state(kind, n, seed=0):
    """That state as a tree, with its qubits in a random order."""
    rng = np.random.default_rng(seed)
    mps, order = chain_state(kind, n, rng), rng.permutation(n)
    names = {f"k{i}": f"k{j}" for i, j in enumerate(order)}
    mps = mps.reindex(names).retag({f"I{i}": f"I{j}" for i, j in enumerate(order)})
    network = qtn.TensorNetworkGenVector.from_TN(mps, like=mps, sites=range(n))
    return att.BornTree.from_tn(network).normalize()


def unit_vector(tn):
    vector = np.asarray(tn.to_dense(optimize="greedy")).ravel()
    return vector / np.linalg.norm(vector)


def fidelity(a, b):
    return abs(a.overlap(b, optimize="greedy") / (a.norm() * b.norm())) ** 2


def outcome_table(vector, bases):
    """The probability of every outcome, with one axis for each site's basis."""
    states = [PAULI_STATES[b] if isinstance(b, str) else b for b in bases]
    amplitudes = functools.reduce(np.kron, states).conj().T @ vector
    return abs(amplitudes.reshape([len(u) for u in states])) ** 2


def shot_probabilities(vector, outcomes, bases):
    """NaN stands for a site that was not measured."""
    return np.array(
        [
            outcome_table(vector, own)[
                tuple(slice(None) if np.isnan(x) else int(x) for x in row)
            ].sum()
            for row, own in zip(outcomes, bases, strict=True)
        ]
    )
