"""A tree given some cells, with the accuracy of amplitudes.

Densities square the rounding errors, and so lose evidence that is very unlikely.
This cuts the sites down to their states instead, and makes the tree canonical again,
which takes about a hundred times as long for each row.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from ..backends import all_to_host, to_backend
from ..tree.rooted import Rooted
from ..tree.state import TreeState

# An amplitude this small, from tensors of norm one, is what rounding leaves of zero.
_ROUNDING = 1e-14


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
    for leaf, value in given.items():
        row = np.eye(1, state.size(leaf), value, dtype=state.dtype)
        state.absorb(state.topology.ends[leaf][0], leaf, to_backend(row, tensors[0]))
    state.canonize(zero=_ROUNDING * check)
    tree = Rooted.from_state(state.to_backend(rooted.like)).astype(rooted.dtype)
    return tree, 2 * math.log(10) * float(state.exponent)
