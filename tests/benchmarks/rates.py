"""A default sweep's contractions, as a share of the matrix-product rate."""

import json
import math
import os
import subprocess
import sys
from unittest import mock

import numpy as np
from common import fastest, print_row, timed

import quimb_att as att
from quimb_att import kernels

ROWS, SITES, STATES = 16384, 24, 4


def product_rate():
    """Of large single-precision matrices, real or complex, in FLOP/s."""
    real = np.random.default_rng(0).random((2048, 2048), np.float32)
    return max(
        flops * 2048**3 / fastest(lambda x=x: x @ x)
        for flops, x in ((2, real), (8, real.astype(np.complex64)))
    )


def sweep(bond):
    """The seconds of a sweep, and the seconds and FLOPs of its contractions."""
    truth = att.BornTree.rand(SITES, bond, phys_dim=STATES, dtype="complex64", seed=0)
    rows, spent = truth.sample(ROWS, seed=0), np.zeros(2)

    def counting(kernel):
        def counted(first, *messages, **options):
            result, seconds = timed(lambda: kernel(first, *messages, **options))
            tensor = result if first.ndim == 1 else first
            # Only the tensor's own multiply-adds count, at 8 FLOPs each.
            spent[:] += seconds, 8 * math.prod(tensor.shape) * messages[0].shape[1]
            return result

        return counted

    names = ("message", "amplitude", "outer")
    runs = []
    with mock.patch.multiple(
        kernels, **{n: counting(getattr(kernels, n)) for n in names}
    ):
        for _ in range(2):
            optimizer = att.BMIGuidedOptimizer(
                truth.copy(), rows, max_bond=bond, seed=0
            )
            optimizer.sweep()
            spent[:] = 0
            runs.append((timed(optimizer.sweep)[1], *spent))
    return min(runs)


def measure(threads):
    """In a new process, because numba and BLAS read their threads at import."""
    names = ("NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS")
    environment = os.environ | dict.fromkeys(names, str(threads))
    return json.loads(
        subprocess.check_output([sys.executable, __file__], env=environment)
    )


def rates():
    """A default sweep at bonds 16 and 32, on one core and on two."""
    results = {threads: measure(threads) for threads in (1, 2)}
    print_row("Bond", "Cores", "Sweep", "Contractions", "GFLOP/s", "Product", "Share")
    for bond in ("16", "32"):
        for threads, result in results.items():
            whole, inside, flops = result[bond]
            rate, product = flops / inside, result["product"]
            print_row(
                bond,
                threads,
                f"{whole:.2f} s",
                f"{inside:.2f} s",
                f"{rate / 1e9:.0f}",
                f"{product / 1e9:.0f}",
                f"{rate / product:.0%}",
            )
        whole, inside, _ = np.divide(results[1][bond], results[2][bond])
        print_row(bond, "Gain", f"{whole:.2f}", f"{inside:.2f}", "", "", "")


if __name__ == "__main__":
    measured = {bond: sweep(bond) for bond in (16, 32)}
    print(json.dumps(measured | {"product": product_rate()}))
