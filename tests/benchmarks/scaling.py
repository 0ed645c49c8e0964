"""Long data, wide data, how a sweep grows with both, and the cost of starting."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from common import chain_bits, cost, measured, print_row, timed

import quimb_att as att

SMALL_FIT = (
    "import quimb_att as att; x = att.datasets.ising_ring(12, 1000, seed=0); "
    "att.BornTree.from_data(x).optimize(x).nll(x)"
)


def sweeps():
    """One sweep of all rows at bond 4."""
    print_row("Rows", "Sites", "Sweep")
    for rows, n in ((5000, 100), (50_000, 100), (5000, 1000)):
        spins = att.datasets.ising_ring(n, rows, 0.5, seed=0)
        tn = att.BornTree.from_data(spins, max_bond=4, seed=0)
        optimizer = att.BMIGuidedOptimizer(tn, spins, batch_size=rows, seed=0)
        optimizer.sweep()
        print_row(rows, n, cost(optimizer.sweep)[1])


def wide():
    """A start and one sweep on 200 rows."""
    print_row("Bits", "Data", "Start and sweep")
    for n in (10_000, 40_000):
        independent = np.random.default_rng(0).integers(2, size=(200, n), dtype="u1")
        for name, bits in (("Independent", independent), ("Chain", chain_bits(200, n))):

            def job(bits=bits):
                tn = att.BornTree.from_data(bits, seed=0)
                tn.optimize(bits, max_sweeps=1, seed=0, progbar=False)

            print_row(f"{n:,}", name, cost(job)[1])


def memmap(rows=10_000_000, n=100):
    """Default training and scoring of 10 million rows x 100 bits, from a file."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "bits.npy")
        file = np.lib.format.open_memmap(path, "w+", np.uint8, (rows, n))
        for at in range(0, rows, 100_000):
            file[at : at + 100_000] = chain_bits(100_000, n, seed=at + 2)
        del file
        data, models = np.load(path, mmap_mode="r"), []
        jobs = {
            "from_data": lambda: models.append(att.BornTree.from_data(data, seed=0)),
            "optimize": lambda: models[0].optimize(data, seed=0, progbar=False),
            "log_prob": lambda: models[0].log_prob(data),
        }
        print_row("Call", "Seconds", "Peak (MB)")
        for name, job in jobs.items():
            print_row(name, *(f"{figure:.0f}" for figure in measured(job)))
    test = chain_bits(100_000, n)
    truth = np.log(2) - np.log(np.where(np.diff(test), 0.2, 0.8)).sum(1).mean()
    print(f"Test NLL {models[0].nll(test):.3f}, and the true chain's {truth:.3f}")


def starting():
    """From a new process to a small fitted tree."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        for name in ("Cold", "Warm"):
            command = [sys.executable, "-c", SMALL_FIT]
            seconds = timed(
                lambda c=command: subprocess.run(c, env=environment, check=True)
            )[1]
            print(f"{name} process, to a fitted tree: {seconds:.1f} s")
