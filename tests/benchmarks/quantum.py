"""Tomography, ground states and circuits, beside their peers. It needs no data.

``chains`` and ``grid`` need TTNOpt (``ttnopt`` on PyPI), and ``circuits`` needs qiskit.
"""

import argparse
import contextlib
import io

import numpy as np
import quimb as qu
import quimb.tensor as qtn
from common import print_row, timed
from quantum_states import fidelity, shuffled_state, unit_vector
from quimb.operator import SparseOperatorBuilder

import quimb_att as att

SPINS = qu.ham_heis(2).real
CHAINS = {
    "Random, 32 spins": np.random.default_rng(0).random(31) ** 2,
    "Hierarchical, 64 spins": np.array([1 / ((i + 1) & -(i + 1)) for i in range(63)]),
}


def learn(shots, seed, **options):
    structure = "mutual_info" if options.get("rewire", True) else "chain"
    tn = att.BornTree.from_data(shots, structure=structure, seed=seed)
    return tn.optimize(shots, seed=seed, progbar=False, max_time=60, **options)


def tomography(seeds=3):
    print_row("State", "Shots", "Least", "Mean", "Seconds", "Chain: mean", "Seconds")
    learn(shuffled_state("w", 6).sample(1000, bases="random"), 0)
    for kind in "ghz", "w", "cluster", "circuit":
        count, runs = 100_000 if kind == "circuit" else 20_000, []
        for seed in range(100, 100 + seeds):
            true = shuffled_state(kind, 20, seed)
            shots = true.sample(count, bases="random", seed=seed)
            for rewire in True, False:
                tn, seconds = timed(lambda: learn(shots, seed, rewire=rewire))  # noqa: B023
                runs.append((fidelity(tn, true), seconds))
        tree, chain = np.array(runs[::2]).T, np.array(runs[1::2]).T
        cells = [f"{own[0].mean():.4f} | {own[1].max():.1f}" for own in (tree, chain)]
        print_row(kind, f"{count:,}", f"{tree[0].min():.4f}", *cells)


def ours(ham, bond):
    def solve():
        dmrg = att.TreeDMRG(ham, bond_dims=bond, seed=0)
        dmrg.solve(progbar=False)
        return dmrg.energy

    return timed(solve)


def ttnopt(n, bond, sweeps, *model, **fields):
    from ttnopt.src import GroundStateSearch, Hamiltonian, TreeTensorNetwork

    def solve():
        ham = Hamiltonian(n, ["S=1/2"] * n, *model, **fields)
        search = GroundStateSearch(TreeTensorNetwork.mps(n), ham, 4, bond)
        with contextlib.redirect_stdout(io.StringIO()):
            search.run(opt_structure=1, max_num_sweep=sweeps)
        return min(search.energy.values())

    return timed(solve)


def compare(name, theirs, own):
    cells = (f"{energy:.13f} | {seconds:.1f}" for energy, seconds in (theirs, own))
    print_row(name, *cells, f"{theirs[1] / own[1]:.0f}")


def chains():
    print_row("Chain", "TTNOpt", "Seconds", "Ours", "Seconds", "Ratio")
    ours(qtn.ham_1d_heis(8), 8)
    for name, couplings in CHAINS.items():
        terms = {(i, i + 1): j * SPINS for i, j in enumerate(couplings)}
        model = "XXZ", [list(pair) for pair in terms], [[j, 1] for j in couplings]
        compare(name, ttnopt(len(terms) + 1, 16, 10, *model), ours(terms, 16))


def grid(side=6, field=3.0, sweeps=10):
    """``-sum(Z Z) - field * sum(X)`` on an open grid, at bond 32."""
    n, z, x = side**2, qu.pauli("Z").real, qu.pauli("X").real
    pairs = [(i, i + 1) for i in range(n) if (i + 1) % side]
    pairs += [(i, i + side) for i in range(n - side)]
    terms = dict.fromkeys(pairs, -(z & z)) | dict.fromkeys(range(n), -field * x)
    model = "XYZ", [list(pair) for pair in pairs], [[0, 0, -4.0]] * len(pairs)
    fields = {
        "magnetic_field_X_indices": list(range(n)),
        "magnetic_field_X": [2 * field] * n,
    }
    own = ours(terms, 32)
    compare("6 x 6 Ising", ttnopt(n, 32, sweeps, *model, **fields), own)


def dmrg2():
    print_row("Chain", "DMRG2", "Seconds", "Ours", "Seconds", "Ratio")
    couplings = CHAINS["Hierarchical, 64 spins"]
    order = np.random.default_rng(0).permutation(24).tolist()
    for name, terms in {
        "Hierarchical": {(i, i + 1): j for i, j in enumerate(couplings)},
        "Shuffled, 24 spins": {(order[i], order[i + 1]): 1.0 for i in range(23)},
    }.items():
        builder = SparseOperatorBuilder()
        for (i, j), size in terms.items():
            builder += size / 4, ("z", i), ("z", j)
            builder += size / 2, ("+", i), ("-", j)
            builder += size / 2, ("-", i), ("+", j)
        mpo = builder.build_mpo()
        peer = qtn.DMRG2(mpo, bond_dims=16, cutoffs=1e-14)
        seconds = timed(lambda: peer.solve(1e-8, max_sweeps=20))[1]  # noqa: B023
        compare(name, (peer.energy.real, seconds), ours(mpo, 16))


def circuits():
    from qiskit import QuantumCircuit, transpile
    from qiskit.quantum_info import Statevector

    tn = att.BornTree.rand(12, 4, dtype="complex128", seed=0)
    vector, generic = unit_vector(tn), QuantumCircuit(12)
    generic.prepare_state(vector, range(12)[::-1])
    for name, circuit in {"to_qiskit": tn.to_qiskit(), "generic": generic}.items():
        plain = transpile(circuit, basis_gates=["u", "cx"], optimization_level=1)
        overlap = np.vdot(Statevector(plain).reverse_qargs().data, vector)
        print_row(name, plain.count_ops()["cx"], f"{1 - abs(overlap) ** 2:.0e}")


if __name__ == "__main__":
    parts = {f.__name__: f for f in (tomography, chains, grid, dmrg2, circuits)}
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("parts", nargs="+", choices=parts)
    for part in arguments.parse_args().parts:
        parts[part]()
