"""A tree given some cells, with the accuracy of amplitudes.

Densities square the rounding errors, and so lose evidence that is very unlikely.
This cuts the sites down to their states instead, and makes the tree canonical again,
which takes about a hundred times as long for each row.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from ..backends import Array, all_to_host, to_backend
from ..tree.rooted import Rooted
from ..tree.state import TreeState, ZeroStateError, apply_on_axis

# An amplitude this small, from tensors of norm one, is what rounding leaves of zero.
_ROUNDING = 1e-14


def _check_pair(state: TreeState, original: Array, leaf: int, row: Array) -> None:
    """Refuse a state that its tensor allows, but not with the others given on it.

    A state that is merely rare keeps the same small share of the tensor in both cases.
    """
    (node,) = state.topology.ends[leaf]
    axis = state.topology.legs[node].index(leaf)
    alone, beside = (
        abs(apply_on_axis(row, tensor, axis)).max() / (abs(tensor).max() or 1)
        for tensor in (original, state.tensors[node])
    )
    if beside <= _ROUNDING * alone:
        raise ZeroStateError


def conditioned(
    rooted: Rooted, given: Mapping[int, int], check: bool = False
) -> tuple[Rooted, float]:
    """The tree with one state on each given leaf, and their log-probability.

    With ``check``, it raises ``ZeroStateError`` if that probability is zero.
    """
    state = rooted.source or rooted.to_state()
    tensors = all_to_host(state.tensors) if check else list(state.tensors)
    state = TreeState(state.topology, tensors, None, float(state.exponent))
    state = state.astype(np.result_type(state.dtype, float))
    original = list(state.tensors)
    for leaf, value in given.items():
        (node,) = state.topology.ends[leaf]
        row = to_backend(
            np.eye(1, state.size(leaf), value, dtype=state.dtype), original[0]
        )
        if check:
            _check_pair(state, original[node], leaf, row)
        state.absorb(node, leaf, row)
    state.canonize(zero=_ROUNDING * check)
    tree = Rooted.from_state(state.to_backend(rooted.like)).astype(rooted.dtype)
    return tree, 2 * math.log(10) * float(state.exponent)
