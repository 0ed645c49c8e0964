"""Time ``nll_loss`` and its gradient against a plain loop over the tensors."""

import argparse
import time

import numpy as np

from quimb_att.inference.loss import nll_loss
from quimb_att.tree.network import build_network, read_layout
from quimb_att.tree.random import random_state
from quimb_att.tree.structures import fixed_topology


def best_time(function, repeats):
    function()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def loop_loss(topology, order, arrays, codes):
    """The same loss in torch, with a few operations for each tensor."""
    import torch

    one_hot = torch.nn.functional.one_hot(codes.T, 2).to(arrays[0].dtype)
    messages = dict(enumerate(one_hot))
    grams = dict.fromkeys(messages, torch.eye(2, dtype=arrays[0].dtype))
    log_amplitude = log_norm = 0.0
    for node, up in order:
        tensor = arrays[node].movedim(topology.legs[node].index(up), 0)
        left, right = topology.others(node, up)
        pairs = (messages[left][:, :, None] * messages[right][:, None]).flatten(1)
        message = pairs @ tensor.flatten(1).T
        gram = (grams[left].T @ tensor @ grams[right]).flatten(1)
        gram = gram @ tensor.flatten(1).conj().T
        scale = message.detach().abs().amax(1, keepdim=True)
        gram_scale = gram.detach().abs().amax()
        messages[up], grams[up] = message / scale, gram / gram_scale
        log_amplitude = log_amplitude + scale.log()[:, 0]
        log_norm = log_norm + gram_scale.log()
    # The last edge is site 0 itself.
    amplitude = (messages[0] * one_hot[0]).sum(1)
    log_amplitude = log_amplitude + amplitude.abs().log()
    return log_norm + grams[0].trace().abs().log() - 2 * log_amplitude.mean()


def time_torch(tn, data, repeats):
    import torch

    # Threads gain nothing on tensors this small, and stall on a busy machine.
    torch.set_num_threads(1)
    tn = tn.copy()
    tn.apply_to_arrays(lambda array: torch.tensor(array, requires_grad=True))
    arrays, codes = tn.arrays, torch.tensor(data)
    topology = read_layout(tn).topology
    root = topology.ends[0][0]
    order = [*reversed(topology.descent(root)), (root, 0)]
    losses = {
        "batched": lambda: nll_loss(tn, codes),
        "loop": lambda: loop_loss(topology, order, arrays, codes),
    }
    torch.testing.assert_close(*(f() for f in losses.values()), rtol=1e-3, atol=0)
    batched, loop = (
        best_time(lambda f=f: torch.autograd.grad(f(), arrays), repeats)
        for f in losses.values()
    )
    return (
        f"torch {1e3 * batched:.1f} ms, loop {1e3 * loop:.1f} ms ({batched / loop:.2f})"
    )


def time_jax(tn, data, repeats):
    import jax

    def loss(params, batch):
        tree = tn.copy()
        tree.set_params(params)
        return nll_loss(tree, batch)

    step = jax.jit(jax.value_and_grad(loss))
    arguments = jax.device_put((tn.get_params(), data))
    start = time.perf_counter()
    jax.block_until_ready(step(*arguments))
    compiling = time.perf_counter() - start
    running = best_time(lambda: jax.block_until_ready(step(*arguments)), repeats)
    return f"jax compiles in {compiling:.1f} s, runs in {1e3 * running:.1f} ms"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--leaves", type=int, default=500)
    parser.add_argument("--bond", type=int, default=4)
    parser.add_argument("--batch", type=int, default=256)
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument(
        "--structures", nargs="+", default=["random", "balanced", "chain"]
    )
    args = parser.parse_args()
    rng = np.random.default_rng(0)
    sites = range(args.leaves)
    data = rng.integers(2, size=(args.batch, args.leaves))
    for structure in args.structures:
        topology = fixed_topology(structure, sites, rng)
        state = random_state(topology, [2] * args.leaves, args.bond, args.dtype, rng)
        tn = build_network(state, sites)
        results = (timer(tn, data, args.repeats) for timer in (time_torch, time_jax))
        print(f"{structure:9}", "; ".join(results), flush=True)


if __name__ == "__main__":
    main()
