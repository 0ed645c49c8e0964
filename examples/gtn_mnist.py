"""Compare the architectures on images, all with default settings.

    python examples/gtn_mnist.py                    # scikit-learn's 8 x 8 digits
    python examples/gtn_mnist.py --data mnist.npz   # or a folder of IDX files

An .npz file holds x_train, y_train, x_test and y_test. A folder holds the four
gzipped files in which MNIST and Fashion-MNIST are published.
"""

import argparse
import gzip
import json
import time
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import quimb_att as att
from quimb_att import gtn


def learned_tree(x):
    """A classifier on the tree that a Born machine finds for the binarised pixels."""
    bits = (x[:10000].reshape(-1, x[0].size) > x.max() / 2).astype(np.uint8)
    tree = att.BornTree.from_data(bits, max_bond=4, seed=0)
    tree.optimize(bits, max_bond=4, max_sweeps=2, seed=0, progbar=False)
    return gtn.ttn(tree, 10, shape=x.shape[1:], seed=0)


def layout(build, **options):
    return lambda x: build(x.shape[1:], 10, seed=0, **options)


MODELS = {
    "rbm": ("Boltzmann machine", layout(gtn.rbm)),
    "mps": ("MPS", layout(gtn.mps)),
    "tree": ("Learned tree", learned_tree),
    "eps-linear": ("Plaquettes, then linear", layout(gtn.eps, strings=None)),
    "rows-columns": ("Rows and columns", layout(gtn.sbs, strings="rows_columns")),
    "snakes": ("Four snakes", layout(gtn.sbs)),
    "eps-snakes": ("Plaquettes, then snakes", layout(gtn.eps)),
    "conv-snakes": ("Convolution, then snakes", layout(gtn.sbs, features="conv")),
}


def load(path):
    """x_train, y_train, x_test, y_test."""
    if path is None:
        from sklearn.datasets import load_digits

        digits = load_digits()
        test = np.arange(len(digits.target)) % 4 == 0
        x, y = digits.images, digits.target
        return x[~test], y[~test], x[test], y[test]
    if path.is_file():
        with np.load(path) as file:
            return [file[name] for name in ("x_train", "y_train", "x_test", "y_test")]

    def read(name, header):
        content = gzip.decompress((path / f"{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header)

    arrays = []
    for part in ("train", "t10k"):
        arrays.append(read(f"{part}-images-idx3", 16).reshape(-1, 28, 28))
        arrays.append(read(f"{part}-labels-idx1", 8))
    return arrays


def measure(build, data, epochs, progbar):
    x, y, x_test, y_test = data
    wall, cpu = time.perf_counter(), time.process_time()
    model = build(x).fit(x, y, epochs=epochs, seed=0, progbar=progbar)
    return {
        "wall_seconds": round(time.perf_counter() - wall),
        "cpu_seconds": round(time.process_time() - cpu),
        "epochs": len(model.history),
        "parameters": model.n_params,
        "accuracy": float(np.mean(model.predict(x_test) == y_test)),
    }


def plot(results, path):
    names = sorted(results, key=lambda name: results[name]["accuracy"])
    accuracies = [100 * results[name]["accuracy"] for name in names]
    figure, ax = plt.subplots(figsize=(6, 1 + 0.3 * len(names)), layout="constrained")
    ax.plot(accuracies, [MODELS[name][0] for name in names], "o")
    for row, accuracy in enumerate(accuracies):
        ax.annotate(
            f"{accuracy:.2f}", (accuracy, row), (7, -3), textcoords="offset points"
        )
    ax.set(xlabel="Test accuracy (%)")
    ax.margins(x=0.22, y=0.1)
    ax.locator_params(axis="x", nbins=6)
    ax.grid(axis="y", alpha=0.3)
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", type=Path)
    parser.add_argument("--models", nargs="*", choices=MODELS, default=list(MODELS))
    parser.add_argument("--epochs", type=int, help="10 for the digits, else automatic")
    parser.add_argument("--results", type=Path, help="a JSON file to add results to")
    parser.add_argument("--figure", type=Path, default="gtn_mnist.png")
    parser.add_argument("--progbar", action="store_true")
    args = parser.parse_args()

    data = load(args.data)
    epochs = args.epochs or (None if args.data else 10)
    earlier = args.results and args.results.exists()
    results = json.loads(args.results.read_text()) if earlier else {}
    for name in args.models:
        results[name] = measure(MODELS[name][1], data, epochs, args.progbar)
        print(name, results[name], flush=True)
        if args.results:
            args.results.write_text(json.dumps(results, indent=1))
    plot(results, args.figure)


if __name__ == "__main__":
    main()
