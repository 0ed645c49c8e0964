"""How time and memory grow, the kernels' rate, and the cost of starting."""

import argparse
import os
import subprocess
import sys
import tempfile
import tracemalloc

import numpy as np
from common import compile_kernels, fastest, print_row, timed

import quimb_att as att
from quimb_att import kernels

SMALL_FIT = (
    "import quimb_att as att; x = att.datasets.ising_ring(12, 1000, seed=0); "
    "att.BornTree.from_data(x).optimize(x).nll(x)"
)


def peak_megabytes(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def sweeps():
    print_row("Rows", "Sites", "Sweep (s)", "Peak (MB)")
    for rows, n in ((5000, 100), (50_000, 100), (5000, 1000)):
        spins = att.datasets.ising_ring(n, rows, 0.5, seed=0)
        tn = att.BornTree.from_data(spins, max_bond=4, seed=0)
        optimizer = att.BMIGuidedOptimizer(tn, spins, batch_size=rows, seed=0)
        optimizer.sweep()
        print_row(
            rows,
            n,
            f"{timed(optimizer.sweep)[1]:.2f}",
            f"{peak_megabytes(optimizer.sweep):.0f}",
        )


def rates():
    rng = np.random.default_rng(0)
    square = rng.random((2048, 2048), np.float32)
    with kernels.serial_blas():
        rate = 2 * 2048**3 / fastest(lambda: square @ square) / 1e9
    print(f"Matrix product on one core: {rate:.0f} GFLOP/s")
    print_row("Bond", "Amplitudes (GFLOP/s)", "Gradient (GFLOP/s)")
    for bond in (4, 8, 16, 32):
        tensor = rng.random((bond,) * 3).astype(np.complex64)
        messages = rng.random((3, bond, 8192)).astype(np.complex64)
        jobs = (kernels.amplitude, tensor), (kernels.outer, messages[0, 0])
        seconds = [fastest(lambda f=f, x=x, m=messages: f(x, *m), 30) for f, x in jobs]
        print_row(bond, *(f"{8 * bond**3 * 8192 / s / 1e9:.0f}" for s in seconds))


def queries():
    tn = att.BornTree.rand(100, 8, dtype="complex128", seed=0)
    rows = tn.sample(100_000, seed=0)
    holes = np.where(
        np.random.default_rng(0).random((5000, 100)) < 0.2, np.nan, rows[:5000]
    )
    jobs = {
        "log_prob, 1 row": lambda: tn.log_prob(rows[:1]),
        "log_prob, 100,000 rows": lambda: tn.log_prob(rows),
        "sample, 1 row": lambda: tn.sample(1),
        "sample, 100,000 rows": lambda: tn.sample(100_000),
        "log_prob, 5,000 rows with holes": lambda: tn.log_prob(holes),
        "posteriors, the same": lambda: tn.posteriors(holes),
        "impute, the same": lambda: tn.impute(holes),
        "marginal of 10 sites": lambda: tn.marginal(range(10)),
        "pairwise_mutual_information": tn.pairwise_mutual_information,
        "bond_mutual_information, 100,000 rows": lambda: tn.bond_mutual_information(
            rows
        ),
    }
    print_row("Query", "ms")
    for name, job in jobs.items():
        print_row(name, f"{1e3 * fastest(job, 3):.2f}")


def wide():
    spins = att.datasets.ising_ring(10_000, 200, seed=0)

    def job():
        att.BornTree.from_data(spins, seed=0).optimize(spins, max_sweeps=1, seed=0)

    seconds, megabytes = timed(job)[1], peak_megabytes(job)
    print(f"200 x 10,000, a start and a sweep: {seconds:.1f} s, {megabytes:.0f} MB")


def starting():
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"NUMBA_CACHE_DIR": cache}
        for name in ("Cold", "Warm"):
            command = [sys.executable, "-c", SMALL_FIT]
            seconds = timed(
                lambda c=command: subprocess.run(c, env=environment, check=True)
            )[1]
            print(f"{name} process, to a fitted tree: {seconds:.1f} s")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (sweeps, rates, queries, wide, starting)}
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument(
        "parts", nargs="*", default=list(parts), help=str(list(parts))
    )
    compile_kernels()
    for part in arguments.parse_args().parts:
        parts[part]()
