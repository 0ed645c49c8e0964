"""The paper's first experiment: ten patterns whose two random ends are far apart.

A fixed chain must carry the ends' information through every bond between them.
The adaptive tree brings the ends together instead.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import quimb_att as att

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--full", action="store_true", help="five runs of 2,000 steps")
parser.add_argument("--picture", default="random_patterns.png")
options = parser.parse_args()

patterns = att.datasets.random_patterns(seed=0)
runs, steps = (5, 2000) if options.full else (1, 800)
figure, (curves, picture) = plt.subplots(1, 2, figsize=(11, 5), layout="constrained")
for rewire, name, colour in (False, "fixed chain", "C0"), (True, "adaptive tree", "C3"):
    for seed in range(runs):
        tn = att.BornTree.rand(128, 2, structure="chain", seed=seed)
        optimizer = att.BMIGuidedOptimizer.paper(
            tn, patterns, max_bond=10, learning_rate=0.05, rewire=rewire, seed=seed
        )
        nlls = []
        for _ in range(steps // 40):
            for _ in range(40):
                optimizer.step()
            nlls.append(tn.nll(patterns))
        label = None if seed else name
        curves.semilogy(range(40, steps + 1, 40), nlls, color=colour, label=label)
        print(f"{name}, seed {seed}: NLL {nlls[-1]:.4f} (ln 10 = {np.log(10):.4f})")

curves.axhline(np.log(10), color="grey", ls=":", label="ln 10")
curves.set(xlabel="steps", ylabel="NLL (nats)")
curves.legend(frameon=False)
parts = ["left end"] * 32 + ["constant middle"] * 64 + ["right end"] * 32
tn.draw(data=patterns, groups=parts, labels=False, ax=picture)
figure.savefig(options.picture, dpi=90)
