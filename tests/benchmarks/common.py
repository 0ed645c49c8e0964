"""What the benchmark scripts share."""

import argparse
import time
from pathlib import Path

import numpy as np

import quimb_att as att


def parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="holds debd/*.npz and sp500.npz")
    return parser


def load(folder, name):
    """The training, validation (or None) and test rows of a set."""
    file = np.load(folder / ("sp500.npz" if name == "sp500" else f"debd/{name}.npz"))
    return file["train"], file.get("valid"), file["test"]


def timed(function):
    start = time.perf_counter()
    result = function()
    return result, time.perf_counter() - start


def fastest(function, repeats=5):
    return min(timed(function)[1] for _ in range(repeats))


def compile_kernels():
    """Keep compilation out of the timings."""
    spins = att.datasets.ising_ring(8, 500, seed=0)
    for dtype in ("float32", None):
        tn = att.BornTree.from_data(spins, dtype=dtype, seed=0).optimize(spins, seed=0)
        tn.nll(tn.sample(10))


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
