"""The paper's third experiment: three Bayesian networks, from random trees.

A network is recovered when cutting any of its arrows splits the variables as
some bond of the tree does.
"""

import argparse

import matplotlib.pyplot as plt
import networkx as nx

import quimb_att as att

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "--full", action="store_true", help="the paper's recipe, five seeds"
)
parser.add_argument("--picture", default="bayesian_networks.png")
options = parser.parse_args()


def recovered(tn, arrows):
    sides = {side for cut in tn.bipartitions().values() for side in cut}
    for arrow in arrows:
        graph = nx.Graph(arrows)
        graph.remove_edge(*arrow)
        side = frozenset(min(nx.connected_components(graph), key=len))
        if len(side) > 1 and side not in sides:
            return False
    return True


figure, axes = plt.subplots(2, 3, figsize=(13, 7.5), layout="constrained")
for kind, (above, below) in zip(
    ("chain", "branching", "collision"), axes.T, strict=True
):
    for seed in range(5 if options.full else 1):
        data, arrows = att.datasets.bayesian_network(kind, 10_000, seed=seed)
        dtype = "float32" if options.full else None
        tn = att.BornTree.from_data(data, structure="random", dtype=dtype, seed=seed)
        if options.full:
            optimizer = att.BMIGuidedOptimizer.paper(
                tn, data, max_bond=4, learning_rate=0.001, batch_size=1000, seed=seed
            )
            for _ in range(3000):
                optimizer.step()
        else:
            tn.optimize(data, max_bond=4, seed=seed)
        print(f"{kind}, seed {seed}: recovered = {recovered(tn, arrows)}")
    network = nx.DiGraph(arrows)
    places = nx.kamada_kawai_layout(network.to_undirected())
    nx.draw(
        network,
        places,
        ax=above,
        with_labels=True,
        node_color="#dde6f0",
        font_size=8,
        node_size=170,
    )
    above.set_title(kind)
    tn.draw(data=data, ax=below)
figure.savefig(options.picture, dpi=80)
