"""Learn a tree from built-in data, print its test NLL and save a picture."""

import numpy as np

import quimb_att as att

# A ring of 32 spins, with the columns shuffled so that their order says nothing.
spins = att.datasets.ising_ring(32, 12_000, coupling=0.8, seed=0)
places = np.random.default_rng(0).permutation(32)
train, test = spins[:10_000, places], spins[10_000:, places]

tn = att.BornTree.from_data(train, seed=0)
print(f"Test NLL before training: {tn.nll(test):.3f}")
tn.optimize(train, seed=0)
truth = -att.datasets.ising_ring_log_prob(spins[10_000:], coupling=0.8).mean()
print(f"Test NLL after training:  {tn.nll(test):.3f} (the true model's: {truth:.3f})")

figure = tn.draw(labels=places, groups=places, legend=False, return_fig=True)
figure.savefig("quickstart.png", dpi=110)
print("Saved quickstart.png: its leaves are numbered by their places on the ring.")
