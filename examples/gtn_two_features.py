"""A problem that a bond-2 MPS can solve only by learning its feature vectors.

With (cos^2, sin^2) the score is monotonic in each input, so it cannot follow a
chequerboard. A learned vector for each of 16 intervals can.
"""

import argparse

import matplotlib.pyplot as plt
import numpy as np

from quimb_att import gtn


def chequerboard(rows, rng):
    x = rng.random((rows, 2))
    return x, (4 * x).astype(int).sum(axis=1) % 2


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figure", default="gtn_two_features.png")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    rng = np.random.default_rng(args.seed)
    train, (x, y) = chequerboard(2000, rng), chequerboard(2000, rng)
    line = (np.arange(128) + 0.5) / 128
    plane = np.stack(np.meshgrid(line, line), axis=-1).reshape(-1, 2)
    figure, axes = plt.subplots(1, 3, figsize=(9, 3), layout="constrained")
    for ax, features in zip(axes, ["trig", "learned"], strict=False):
        model = gtn.mps(2, 2, bond_dim=2, features=features, seed=rng)
        model.fit(*train, seed=rng)
        accuracy = np.mean(model.predict(x) == y)
        print(f"{features} features: test accuracy {accuracy:.1%}")
        chance = model.predict_proba(plane)[:, 1].reshape(128, 128)
        colours = {"cmap": "coolwarm", "vmin": 0, "vmax": 1}
        ax.imshow(chance, origin="lower", extent=(0, 1, 0, 1), alpha=0.5, **colours)
        ax.scatter(*x[:400].T, c=y[:400], s=5, **colours)
        title = f"{features.capitalize()} features: {accuracy:.1%}"
        ax.set(title=title, xlabel="$x_1$", ylabel="$x_2$")

    vectors = model.network(values=line)["FEATURE", "I0"].data
    axes[2].plot(line, vectors.T, drawstyle="steps-mid")
    axes[2].set(title="The learned vector", xlabel="$x_1$")
    figure.savefig(args.figure, dpi=80)


if __name__ == "__main__":
    main()
