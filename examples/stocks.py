"""The paper's fourth experiment: which stocks beat the day's mean return.

With no file it simulates a small market. For the full setting give an .npz with
bits in train and test, and one name for each stock in sectors.
"""

import argparse

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np

import quimb_att as att

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("market", nargs="?")
parser.add_argument("--picture", default="stocks.png")
options = parser.parse_args()

if options.market:
    file = np.load(options.market)
    train, test, sectors = file["train"], file["test"], file["sectors"]
    bonds = [2, 3, 4, 8]
else:
    rng = np.random.default_rng(0)
    groups = rng.permutation(40) % 5
    returns = rng.normal(size=(3000, 5))[:, groups] + rng.normal(size=(3000, 40))
    train, test = np.split(returns > returns.mean(1, keepdims=True), 2)
    sectors, bonds = np.char.add("simulated ", groups.astype(str)), [2, 4]

figure, (curves, picture) = plt.subplots(
    1, 2, figsize=(13, 7), layout="constrained", width_ratios=[2, 3]
)
for rewire, name, colour in (
    (False, "fixed random tree", "C0"),
    (True, "adaptive", "C3"),
):
    trees = [
        att.BornTree.from_data(
            train, structure="random", max_bond=bond, seed=0
        ).optimize(train, rewire=rewire, seed=0)
        for bond in bonds
    ]
    for rows, part, style in (train, "train", "o--"), (test, "test", "o-"):
        nlls = [tree.nll(rows) for tree in trees]
        print(f"{name}, {part}: NLL {np.round(nlls, 1)} at bonds {bonds}", flush=True)
        curves.plot(bonds, nlls, style, color=colour, label=f"{name}, {part}")
curves.set(xlabel="largest bond", ylabel="NLL (nats)", xticks=bonds)
curves.legend(frameon=False)

tn = att.BornTree.from_data(train, seed=0).optimize(train, seed=0)
print(f"Default settings: test NLL {tn.nll(test):.2f}")
graph, agreement = tn.to_networkx(), []
for site in tn.sites:
    distances = nx.single_source_shortest_path_length(graph, site)
    others = np.array(
        [distances[other] if other != site else np.inf for other in tn.sites]
    )
    # Where several leaves are nearest, each counts for its share.
    agreement.append(np.mean(sectors[others == others.min()] == sectors[site]))
print(f"Nearest leaf in the same sector: {np.mean(agreement):.1%}")
branches = [side for cut in tn.bipartitions().values() for side in cut]
for sector in np.unique(sectors):
    members = set(np.flatnonzero(sectors == sector).tolist())
    jaccard = max(len(members & side) / len(members | side) for side in branches)
    print(f"  {sector}: the closest branch has Jaccard index {jaccard:.2f}")
tn.draw(data=train, groups=sectors, labels=False, ax=picture)
figure.savefig(options.picture, dpi=90)
