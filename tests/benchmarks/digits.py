"""The paper's digits at its scale: a random tree beside the 2D tree, at bond 10."""

import argparse
import time

import numpy as np
from common import compile_kernels, print_row

import quimb_att as att

BOND, SIDE, TESTED = 10, 32, 3000


def images(path):
    """All training images and the first test images, thresholded and padded."""
    file, margin = np.load(path), ((0, 0), (2, 2), (2, 2))
    train, test = (
        np.pad(file[key].reshape(-1, 28, 28) > 127, margin).reshape(-1, SIDE**2)
        for key in ("x_train", "x_test")
    )
    return train, test[:TESTED]


def default(train, structure, seed, **options):
    tn = att.BornTree.from_data(train, structure=structure, max_bond=BOND, seed=seed)
    return tn.optimize(train, max_time=900, seed=seed, **options)


def square(train, seed):
    yield "", default(train, att.image_structure(SIDE, SIDE), seed, rewire=False)


def random(train, seed):
    yield "", default(train, "random", seed, restart=False)


def paper(train, seed):
    tn = att.BornTree.from_data(train, structure="random", dtype="float32", seed=seed)
    optimizer = att.BMIGuidedOptimizer.paper(
        tn, train, max_bond=BOND, learning_rate=0.001, batch_size=1000, seed=seed
    )
    for step in range(1, 10**6 + 1):
        optimizer.step()
        if step % 10**5 == 0:
            yield f"{step:,} steps", tn


if __name__ == "__main__":
    runs = {run.__name__: run for run in (square, random, paper)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist", help="an .npz with x_train and x_test")
    parser.add_argument("runs", nargs="+", choices=runs)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    train, test = images(options.mnist)
    compile_kernels()
    print_row("Run", "After", "Test NLL", "CPU seconds")
    for name in options.runs:
        start = time.process_time()
        for after, tn in runs[name](train, options.seed):
            seconds = time.process_time() - start
            print_row(name, after, f"{tn.nll(test):.1f}", f"{seconds:.0f}")
