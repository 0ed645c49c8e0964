"""The paper's second experiment: handwritten digits, with and without geometry.

With no file it uses the 8 x 8 digits that come with scikit-learn (Alpaydin and
Kaynak). For the full setting give an .npz of MNIST (LeCun, Cortes and Burges)
with x_train and x_test.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

import quimb_att as att

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("mnist", nargs="?")
parser.add_argument("--rows", type=int, help="train on only this many images")
parser.add_argument("--bonds", type=int, nargs="+")
parser.add_argument("--picture", default="digits.png")
options = parser.parse_args()

if options.mnist:
    file, margin = np.load(options.mnist), ((0, 0), (2, 2), (2, 2))
    train, test = (
        np.pad(file[k].reshape(-1, 28, 28) > 127, margin) for k in ("x_train", "x_test")
    )
    bonds, sweeps = options.bonds or [2, 4, 6, 8, 10], 10
else:
    from sklearn.datasets import load_digits

    images = np.random.default_rng(0).permutation(load_digits().images > 7)
    train, test = images[:1500], images[1500:]
    bonds, sweeps = options.bonds or [2, 4], 8
side = train.shape[1]
train, test = train[: options.rows].reshape(-1, side**2), test.reshape(-1, side**2)

shuffle = np.random.default_rng(0).permutation(side**2)
snake, square = (
    att.image_structure(side, side, kind) for kind in ("snake", "balanced")
)
models = {
    "chain": (snake, slice(None)),
    "chain, permuted": (snake, shuffle),
    "2D tree": (square, slice(None)),
    "2D tree, permuted": (square, shuffle),
    "adaptive, from random": ("random", slice(None)),
    "adaptive, from clusters": ("mutual_info", slice(None)),
}
figure, axes = plt.subplot_mosaic(
    "AB\nAC\nAD", figsize=(12, 6), layout="constrained", height_ratios=[3, 1, 2]
)
for name, (structure, pixels) in models.items():
    nlls = []
    for bond in bonds:
        tn = att.BornTree.from_data(
            train[:, pixels], structure=structure, max_bond=bond, seed=0
        )
        # With no restart from a clustered tree, near and far moves find the structure.
        rewire = name.startswith("adaptive")
        tn.optimize(
            train[:, pixels],
            rewire=rewire,
            restart=False,
            max_sweeps=sweeps,
            seed=0,
        )
        nlls.append(tn.nll(test[:, pixels]))
    print(f"{name}: test NLL {np.round(nlls, 1)} at bonds {bonds}", flush=True)
    axes["A"].plot(bonds, nlls, "o--" if "permuted" in name else "o-", label=name)
axes["A"].set(xlabel="largest bond", ylabel="test NLL (nats)", xticks=bonds)
axes["A"].legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False)
tn.draw_ranking((side, side), ax=axes["B"])


def strip(rows):
    return np.hstack(np.reshape(rows, (-1, side, side)).astype(float))


halves = test[:10].astype(float)
halves[:, side**2 // 2 :] = np.nan
completed = np.vstack(
    [strip(np.nan_to_num(halves, nan=0.2)), strip(tn.impute(halves, seed=0))]
)
for key, title, image in (
    ("C", "samples", strip(tn.sample(10, seed=0))),
    ("D", "lower halves, completed", completed),
):
    axes[key].imshow(image, cmap="gray_r")
    axes[key].set(title=title, xticks=[], yticks=[])
figure.savefig(options.picture, dpi=85)
