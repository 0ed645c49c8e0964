"""Time ``nll_loss`` and its gradient against a plain loop over the tensors."""

import time

import numpy as np
from common import best_seconds

from quimb_att.inference.loss import nll_loss
from quimb_att.tree.network import build_network, read_layout
from quimb_att.tree.random import random_state
from quimb_att.tree.structures import fixed_topology

LEAVES, BOND, BATCH = 500, 4, 256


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


def time_torch(tn, data):
    import torch

    # Threads gain nothing on tensors this small, and stall on a busy machine.
    threads = torch.get_num_threads()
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
        best_seconds(lambda f=f: torch.autograd.grad(f(), arrays))
        for f in losses.values()
    )
    torch.set_num_threads(threads)
    return (
        f"torch {1e3 * batched:.1f} ms, loop {1e3 * loop:.1f} ms ({batched / loop:.2f})"
    )


def time_jax(tn, data):
    import jax

    def objective(params, batch):
        tree = tn.copy()
        tree.set_params(params)
        return nll_loss(tree, batch)

    step = jax.jit(jax.value_and_grad(objective))
    arguments = jax.device_put((tn.get_params(), data))
    start = time.perf_counter()
    jax.block_until_ready(step(*arguments))
    compiling = time.perf_counter() - start
    running = best_seconds(lambda: jax.block_until_ready(step(*arguments)))
    return f"jax compiles in {compiling:.1f} s, runs in {1e3 * running:.1f} ms"


def loss():
    """The loss and its gradient: 500 leaves, bond 4, batch 256."""
    rng = np.random.default_rng(0)
    sites = range(LEAVES)
    data = rng.integers(2, size=(BATCH, LEAVES))
    for structure in ("random", "balanced", "chain"):
        topology = fixed_topology(structure, sites, rng)
        state = random_state(topology, [2] * LEAVES, BOND, "float32", rng)
        tn = build_network(state, sites)
        results = (timer(tn, data) for timer in (time_torch, time_jax))
        print(f"{structure:9}", "; ".join(results), flush=True)
