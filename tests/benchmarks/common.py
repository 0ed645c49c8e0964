"""What the benchmark scripts share."""

import argparse
import ctypes
import gc
import sys
import threading
import time
from pathlib import Path

import numpy as np
import psutil

import quimb_att as att

# The tests' generators of data serve here too.
sys.path.append(str(Path(__file__).parents[1]))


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


def best_seconds(function, allowance=1.0):
    """The least time of as many calls as fit the allowance, and at least one."""
    times = [timed(function)[1]]
    while sum(times) < allowance and len(times) < 200:
        times.append(timed(function)[1])
    return min(times)


def measured(function):
    """The seconds of one call, and how far the process's memory rose, in MB.

    It is sampled, so it counts torch and jax too. Pages of mapped files are left
    out, since the system takes those back at will.
    """
    process, done = psutil.Process(), threading.Event()

    def allocated():
        memory = process.memory_info()
        return memory.rss - memory.shared

    def watch():
        while not done.wait(0.005):
            samples.append(allocated())

    gc.collect()
    # Else a collection would walk the other trees that a benchmark holds.
    gc.freeze()
    ctypes.CDLL(None).malloc_trim(0)
    samples, watcher = [allocated()], threading.Thread(target=watch)
    watcher.start()
    try:
        _result, seconds = timed(function)
        samples.append(allocated())
    finally:
        gc.unfreeze()
        done.set()
        watcher.join()
    return seconds, (max(samples) - samples[0]) / 1e6


def cost(function):
    """A table's cell: the best time, and the peak memory if it is 1 MB or more."""
    seconds, megabytes = measured(function)
    if seconds < 2.5:
        seconds = best_seconds(function, 0.3)
    return seconds, duration(seconds) + f", {megabytes:.0f} MB" * (megabytes >= 1)


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1e3 * seconds:.3g} ms"


def chain_bits(rows, n, seed=0):
    """A Markov chain, in which each bit differs from the last with chance 0.2."""
    flips = np.random.default_rng(seed).random((rows, n), np.float32) < 0.2
    flips[:, 0] = np.random.default_rng(seed + 1).random(rows) < 0.5
    return np.logical_xor.accumulate(flips, 1).view(np.uint8)


def compile_kernels():
    """Keep compilation out of the timings."""
    spins = att.datasets.ising_ring(8, 500, seed=0)
    for dtype in ("float32", "complex64", None):
        tn = att.BornTree.from_data(spins, dtype=dtype, seed=0).optimize(spins, seed=0)
        tn.nll(tn.sample(10))


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
