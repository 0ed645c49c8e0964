"""Speed beside the authors' code, which is imported from a folder that you give.

That is born_machine.py of KenjiHarada/adaptive-tensor-tree-generative-modeling on
GitHub. It needs torch and opt_einsum.
"""

import importlib
import sys
import tempfile

import numpy as np
import torch
from common import compile_kernels, fastest, load, parser, print_row, timed

import quimb_att as att

RANDOM_TREE, TWO_SITE_WITH_BMI = 2, 3
# Bond, test NLL and seconds of the authors' code: random start, rate 0.001, float64.
REACHED = {
    "plants": (8, 14.75, 200),
    "jester": (8, 56.38, 274),
    "sp500": (4, 303.8, 496),
}


def one_hot(bits):
    return torch.eye(2)[torch.as_tensor(bits.astype(np.int64))]


def their_tree(peer, rows, bond, folder, device="cpu"):
    tree = peer.binary_tree(rows.shape[1], RANDOM_TREE, "run", folder, 0, device)
    tree.set_tensor(bond)
    tree.set_batch_data(one_hot(rows).to(device), 1000, 0, 0)
    tree.scan()
    return tree


def their_steps(tree, count, bond):
    stop = tree.counter + count
    while tree.counter < stop:
        tree.sweep(
            stop - tree.counter, 0.001, bond, TWO_SITE_WITH_BMI, 0, max_iteration=10
        )


def best_over_threads(function):
    seconds = []
    for threads in (1, 2):
        torch.set_num_threads(threads)
        seconds.append(timed(function)[1])
    return min(seconds)


def same_work(peer, train, bond, folder, count, device):
    def finished(_):
        if device != "cpu":
            torch.cuda.synchronize()

    theirs = their_tree(peer, train, bond, folder, device)
    slow = best_over_threads(lambda: finished(their_steps(theirs, count, bond))) / count
    tn = att.BornTree.rand(train.shape[1], bond, dtype="float32", seed=0)
    if device != "cpu":
        tn.apply_to_arrays(lambda array: torch.tensor(array, device=device))
    ours = att.BMIGuidedOptimizer.paper(
        tn, train, max_bond=bond, learning_rate=0.001, batch_size=1000, seed=0
    )
    fast = fastest(lambda: finished([ours.step() for _ in range(count)]), 2) / count
    print_row(
        f"Step at bond {bond}",
        f"{1e3 * slow:.1f} ms",
        f"{1e3 * fast:.2f} ms",
        f"{slow / fast:.0f}",
    )


def queries(peer, rows, folder):
    theirs = their_tree(peer, rows[:1000], 8, folder)
    tn = att.BornTree.rand(rows.shape[1], 8, dtype="float32", seed=0)
    encoded = one_hot(rows)
    jobs = (
        (
            "log_prob",
            lambda: (theirs.set_data(encoded), theirs.calc_loss()),
            len(rows),
            lambda: tn.log_prob(rows),
        ),
        ("sample", lambda: theirs.sampling(1000), 1000, lambda: tn.sample(len(rows))),
        (
            "sample, in calls of 1,000",
            lambda: theirs.sampling(1000),
            1000,
            lambda: [tn.sample(1000) for _ in range(len(rows) // 1000)],
        ),
    )
    for name, their_job, their_rows, our_job in jobs:
        slow, fast = (
            their_rows / best_over_threads(their_job),
            len(rows) / fastest(our_job),
        )
        print_row(
            name, f"{slow:,.0f} rows/s", f"{fast:,.0f} rows/s", f"{fast / slow:.0f}"
        )


def same_quality(peer, data, name, folder, rerun):
    bond, target, slow = REACHED[name]
    train, valid, test = load(data, name)
    if rerun:
        torch.set_default_dtype(torch.float64)
        torch.set_num_threads(1)
        theirs, spent = their_tree(peer, train, bond, folder), 0.0
        while spent < slow:
            spent += timed(lambda: their_steps(theirs, 20, bond))[1]
        theirs.set_data(one_hot(test))
        target, slow = theirs.calc_loss()[0], spent
    tn, fast = timed(lambda: att.BornTree.from_data(train, seed=0))

    def reached(optimizer):
        return optimizer.tn.nll(test) <= target

    fast += timed(lambda: tn.optimize(train, valid=valid, callbacks=reached, seed=0))[1]
    ours = f"{tn.nll(test):.2f} in {fast:.2f} s"
    print_row(name, f"{target:.2f} in {slow:.0f} s", ours, f"{slow / fast:.0f}")


def main():
    arguments = parser(__doc__)
    arguments.add_argument("authors", help="the folder that holds born_machine.py")
    arguments.add_argument("--steps", type=int, default=100)
    arguments.add_argument(
        "--rerun", action="store_true", help="train theirs too (16 minutes)"
    )
    arguments.add_argument("--device", default="cpu", help="cuda times steps alone")
    options = arguments.parse_args()
    sys.path.insert(0, options.authors)
    peer = importlib.import_module("born_machine")
    compile_kernels()
    print_row("Work", "Authors' code", "quimb_att", "Ratio")
    with tempfile.TemporaryDirectory() as folder:
        plants, on_cpu = load(options.data, "plants")[0], options.device == "cpu"
        for bond in (4, 8, 16) if on_cpu else (16, 64):
            same_work(peer, plants, bond, folder, options.steps, options.device)
        if not on_cpu:
            return
        queries(peer, load(options.data, "binarized_mnist")[2], folder)
        for name in REACHED:
            same_quality(peer, options.data, name, folder, options.rerun)


if __name__ == "__main__":
    main()
