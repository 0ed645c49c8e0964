"""Images a second beside TensorKrowch: bond 10, 784 pixels, batch 500.

Both libraries run in this process on the same threads, taking turns. A training
step is the forward pass, cross-entropy, backward pass and a step of Adam.
TensorKrowch is traced, and timed in the fastest of its contraction modes.
"""

import argparse
import itertools
import sys
import time
import warnings

import numpy as np
import threadpoolctl
import torch

from quimb_att import gtn

BOND, BATCH, SIDE, CLASSES = 10, 500, 28, 10


class Peer(torch.nn.Module):
    """The product of one TensorKrowch MPS layer for each string."""

    def __init__(self, paths, mode):
        import tensorkrowch as tk

        super().__init__()
        self.paths, self.mode = [torch.tensor(path) for path in paths], mode
        self.strings = torch.nn.ModuleList()
        for path in paths:
            layer = tk.models.MPSLayer(
                n_features=len(path) + 1,
                in_dim=2,
                out_dim=CLASSES,
                bond_dim=BOND,
                init_method="randn_eye",
                std=1e-9,
            )
            layer.auto_stack, layer.auto_unbind = True, False
            layer.trace(torch.zeros(1, len(path), 2), **mode)
            self.strings.append(layer)

    def forward(self, x):
        features = torch.stack([torch.ones_like(x), x], dim=2)
        scores = 1
        for path, string in zip(self.paths, self.strings, strict=True):
            scores = scores * string(features[:, path], **self.mode)
        return scores


def jobs(module, x, y):
    optimiser = torch.optim.Adam(module.parameters(), 1e-5, fused=True)

    def train():
        loss = torch.nn.functional.cross_entropy(module(x), y)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        if not loss.isfinite():
            raise FloatingPointError(f"{type(module).__name__} diverged.")

    def predict():
        with torch.no_grad():
            module(x)

    return {"training": train, "predicting": predict}


def seconds(job):
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def fastest_modes(x, y):
    """The peer's best options for each task, tried on one string."""
    times = {"training": [], "predicting": []}
    paths = gtn.string_paths("chain", (SIDE, SIDE))
    for inline_input, inline_mats in itertools.product([True, False], repeat=2):
        mode = {"inline_input": inline_input, "inline_mats": inline_mats}
        for task, job in jobs(Peer(paths, mode), x, y).items():
            times[task].append((min(seconds(job), seconds(job)), mode))
    return {task: min(found, key=lambda f: f[0])[1] for task, found in times.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="an .npz file with MNIST's x_train and y_train")
    parser.add_argument("--peer", help="a folder that holds the tensorkrowch package")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    if args.peer:
        sys.path.append(args.peer)
    warnings.filterwarnings("ignore", module="tensorkrowch")

    with np.load(args.data) as file:
        x = torch.tensor(file["x_train"][:BATCH].reshape(BATCH, -1) / np.float32(255))
        y = torch.tensor(file["y_train"][:BATCH]).long()
    torch.set_num_threads(args.threads[0])
    modes = fastest_modes(x, y)
    print(f"TensorKrowch's fastest modes: {modes}\n")
    print("| Model | Task | Threads | quimb_att | TensorKrowch | Ratio |")
    print("|---|---|--:|--:|--:|--:|")
    for name, strings in [("MPS", "chain"), ("Four snakes", "snakes")]:
        model = gtn.sbs((SIDE, SIDE), CLASSES, BOND, strings=strings, seed=0)
        ours = jobs(gtn.GTNModule(model.adapt(x)), x, y)
        paths, built = gtn.string_paths(strings, (SIDE, SIDE)), None
        for task, mode in modes.items():
            if mode != built:
                peer, built = jobs(Peer(paths, mode), x, y), mode
            for threads in args.threads:
                torch.set_num_threads(threads)
                with threadpoolctl.threadpool_limits(threads):
                    rounds = [
                        (seconds(ours[task]), seconds(peer[task]))
                        for _ in range(args.rounds)
                    ]
                mine, theirs = BATCH / np.min(rounds, axis=0)
                print(
                    f"| {name} | {task} | {threads} | {mine:,.0f} | {theirs:,.0f} "
                    f"| {mine / theirs:.1f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
