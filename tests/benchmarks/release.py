"""Time this checkout beside another release, each job in turn in a process of each."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from common import (
    best_seconds,
    chain_bits,
    compile_kernels,
    duration,
    load,
    parser,
    print_row,
    timed,
)
from likelihood import PUBLISHED, fit

import quimb_att as att

SHAPES = [(1, 100), (10, 100), (1, 10_000), (10, 10_000)]
SHAPES += [(100_000, 10), (10_000, 100), (100, 10_000)]


def time_training(folder, name):
    compile_kernels()
    train, valid, test = load(Path(folder), name)
    tn, seconds = timed(lambda: fit(att.BornTree, train, valid, None, None))
    return tn.nll(test), seconds


def time_queries(rows, n):
    like = att.BornTree.from_data(chain_bits(50, n), structure="balanced")
    tn = att.BornTree.rand(n, 8, dtype="complex64", seed=0)
    tn, bits = att.BornTree.from_tn(tn, like=like), chain_bits(rows, n)
    hidden = np.random.default_rng(0).random(bits.shape) < 0.1
    holes = np.where(hidden, np.float32("nan"), bits)
    jobs = {
        "log_prob, holes": lambda: tn.log_prob(holes),
        "impute": lambda: tn.impute(holes),
    }
    if rows <= 10:
        jobs |= {
            "posteriors": lambda: tn.posteriors(holes),
            "log_prob": lambda: tn.log_prob(bits),
            "log_prob, given": lambda: tn.log_prob(bits, given=[0]),
            "sample": lambda: tn.sample(rows),
            "sample, given": lambda: tn.sample(rows, given={0: 1}),
            "bond_mutual_information": lambda: tn.bond_mutual_information(bits),
        }
    for job in jobs.values():
        job()
    return {name: best_seconds(job, 0.5) for name, job in jobs.items()}


def in_each(other, function, *arguments):
    """What the function returns under the other release, and then under this one."""
    here = Path(__file__).resolve().parent
    call = f"release.{function.__name__}(*{arguments!r})"
    command = [sys.executable, "-c", f"import json, release; print(json.dumps({call}))"]
    for root in other.resolve(), here.parents[1]:
        environment = os.environ | {"PYTHONPATH": str(root)}
        yield json.loads(subprocess.check_output(command, cwd=here, env=environment))


def training(options):
    print_row("Data", "Its NLL", "Seconds", "Our NLL", "Seconds", "Ratio")
    ratios = []
    for name in PUBLISHED:
        folder = str(options.data.resolve())
        runs = [*in_each(options.other, time_training, folder, name)]
        ratios.append(runs[0][1] / runs[1][1])
        cells = (f"{nll:.3f} | {seconds:.1f}" for nll, seconds in runs)
        print_row(name, *cells, f"{ratios[-1]:.1f}")
    print(f"Geometric mean: {np.exp(np.log(ratios).mean()):.2f}")


def queries(options):
    for shape in SHAPES:
        old, new = in_each(options.other, time_queries, *shape)
        cells = (
            f"{job}: {duration(new[job])} ({old[job] / new[job]:.1f})" for job in new
        )
        print_row("{:,} x {:,}".format(*shape), *cells)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (training, queries)}
    arguments = parser(__doc__)
    arguments.add_argument("other", type=Path, help="a checkout of the other release")
    arguments.add_argument("parts", nargs="*", default=list(parts))
    options = arguments.parse_args()
    for part in options.parts:
        parts[part](options)
