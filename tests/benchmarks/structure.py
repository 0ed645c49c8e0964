"""Every feature of a tree that takes no rows, from 10 sites to 10,000."""

import io
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from common import cost, print_row

import quimb_att as att

SITES = (10, 100, 1000, 10_000)


def picture(tn):
    figure = tn.draw(return_fig=True)
    figure.savefig(io.BytesIO(), format="png")
    plt.close(figure)


def structure():
    """On a random complex64 tree of bond 4. A blank is past a stated limit."""
    plt.switch_backend("agg")
    trees = [att.BornTree.rand(n, 4, dtype="complex64", seed=0) for n in SITES]
    swap = np.eye(4)[[0, 2, 1, 3]]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "tree.att")
        features = {
            "rand": lambda tn: att.BornTree.rand(tn.nsites, 4, seed=0),
            "marginal of 5 sites": lambda tn: tn.marginal(range(5)),
            "pairwise_mutual_information": lambda tn: tn.pairwise_mutual_information(),
            "entanglement_entropy": lambda tn: tn.entanglement_entropy(),
            "bipartitions": lambda tn: tn.bipartitions(),
            "to_networkx": lambda tn: tn.to_networkx(),
            "to_newick": lambda tn: tn.to_newick(),
            "draw, to a PNG": picture,
            "save and load": lambda tn: (tn.save(path), att.load(path)),
            "norm": lambda tn: tn.norm(),
            "canonize": lambda tn: tn.canonize(0, inplace=False),
            "compress": lambda tn: tn.compress(max_bond=3, inplace=False),
            "gate": lambda tn: tn.gate(swap, (0, 1), contract="split"),
            "sum": lambda tn: tn + tn,
            "disentangle, 1 sweep": lambda tn: tn.disentangle(max_bond=4, max_sweeps=1),
            "from_tn": att.BornTree.from_tn,
            "to_mps, bond 16": lambda tn: tn.to_mps(max_bond=16, order="auto"),
            "to_circuit": lambda tn: tn.to_circuit(),
        }
        print_row("Feature", *(f"{n:,} sites" for n in SITES))
        for name, feature in features.items():
            cells = []
            for tn in trees:
                try:
                    cells.append(cost(lambda f=feature, tn=tn: f(tn))[1])
                except ValueError as error:
                    if "too large" not in str(error):
                        raise
                    cells.append("")
            print_row(name, *cells)
