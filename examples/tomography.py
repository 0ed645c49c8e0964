"""Learn a random circuit's state from shots, on qubits whose order is hidden."""

import numpy as np
import quimb.tensor as qtn
from scipy.stats import unitary_group

import quimb_att as att

rng = np.random.default_rng(0)
qubits = rng.permutation(12)
circuit = qtn.CircuitMPS(12)
for layer in range(3):
    for place in range(layer % 2, 11, 2):
        gate = unitary_group.rvs(4, random_state=rng)
        circuit.apply_gate_raw(gate, qubits[place : place + 2].tolist())
true = att.BornTree.from_tn(circuit.psi)

shots = true.sample(30_000, bases="random", seed=0)
for name, structure, rewire in ("chain", "chain", False), ("tree", "mutual_info", True):
    tn = att.BornTree.from_data(shots, structure=structure, max_bond=8, seed=0)
    tn.optimize(shots, rewire=rewire, seed=0)
    print(f"Fidelity of a {name}: {abs(tn.overlap(true, optimize='greedy')) ** 2:.3f}")

places = np.argsort(qubits)
figure = tn.draw(labels=places, show_inds="bond-size", return_fig=True)
figure.savefig("tomography.png", dpi=110)
print("Saved tomography.png: its leaves are numbered by their places in the circuit.")
