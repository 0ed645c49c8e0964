"""Time drawing a large tree, and saving it as a PNG."""

import io
import time

import matplotlib.pyplot as plt
import numpy as np

import quimb_att as att

LEAVES, BOND = 1000, 4


def drawing():
    """Drawing 1,000 leaves."""
    plt.switch_backend("agg")
    # The first call compiles kernels and loads fonts.
    att.BornTree.rand(8, BOND, seed=0).draw().figure.savefig(io.BytesIO())
    groups = np.arange(LEAVES) * 10 // LEAVES
    for structure in ("random", "balanced", "chain"):
        tn = att.BornTree.rand(LEAVES, BOND, structure=structure, seed=0)
        for name, options in {"plain": {}, "tag colours": {"color": "I0"}}.items():
            start = time.perf_counter()
            figure = tn.draw(groups=groups, return_fig=True, **options)
            drawn = time.perf_counter()
            figure.savefig(io.BytesIO(), format="png")
            saved = time.perf_counter()
            plt.close(figure)
            times = f"draw {drawn - start:.2f} s, save {saved - drawn:.2f} s"
            print(f"{structure:9}{name:12} {times}")
