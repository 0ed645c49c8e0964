"""The ground state of a chain with random couplings: its tree pairs up the singlets."""

import matplotlib.pyplot as plt
import numpy as np
import quimb as qu

import quimb_att as att

couplings = np.random.default_rng(1).random(23) ** 3
terms = {(i, i + 1): j * qu.ham_heis(2) for i, j in enumerate(couplings)}
dmrg = att.TreeDMRG(terms, bond_dims=16, seed=0)
dmrg.solve()
print(f"Energy {dmrg.energy:.9f}, variance {dmrg.variance:.0e}")

# Two spins in a singlet have a correlation of -3/4.
ground = dmrg.state.compress(cutoff=1e-6).disentangle(seed=0)
sides = (side for pair in ground.bipartitions().values() for side in pair)
pairs = sorted(sorted(side) for side in sides if len(side) == 2)
for pair in pairs:
    value = ground.local_expectation_cluster(qu.ham_heis(2), pair, optimize="greedy")
    print(f"Spins {pair}: {value.real:.2f}")

figure, ax = plt.subplots(figsize=(6, 5), layout="constrained")
entropies = ground.entanglement_entropy()
att.drawing.draw_tree(ground, entropies, value_label="entanglement (nats)", ax=ax)
figure.savefig("singlets.png", dpi=110)
