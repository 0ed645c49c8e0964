"""A tree given some cells, with the accuracy of amplitudes.

Densities square the rounding errors, and so lose evidence that is very unlikely.
This cuts the sites down to their states instead, and makes the tree canonical again,
which takes about a hundred times as long for each row.
"""

import math
from collections.abc import Mapping

import numpy as np

from ..backends import Array, to_backend, to_host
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


def _cut(
    state: TreeState, leaf: int, evidence: int | np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """The matrix that the leaf's tensor takes up, and for a mask its new table."""
    own = to_host(state.tables[leaf]) if leaf in state.tables else None
    allowed = np.flatnonzero(evidence) if np.ndim(evidence) else np.array([evidence])
    rows = (
        own[allowed]
        if own is not None
        else allowed[:, None] == np.arange(state.size(leaf))
    )
    if not isinstance(evidence, np.ndarray):
        return rows, None
    # Amplitudes take the mask's square root.
    span, rest = np.linalg.qr(evidence[allowed, None] ** 0.5 * rows)
    table = np.zeros((len(evidence), len(rest)), span.dtype)
    table[allowed] = span
    return rest, table


def conditioned(
    rooted: Rooted, given: Mapping[int, int | np.ndarray], check: bool = False
) -> tuple[Rooted, float]:
    """The tree given some evidence, and the log-probability of that.

    Evidence on a leaf is a state, which leaves it with that one alone. Or it is a mask
    of the share of each state that is allowed, and the leaf keeps its codes.
    With ``check``, it raises ``ZeroStateError`` if the probability is zero.
    """
    state = (rooted.source or rooted.to_state()).salvaged()
    state.exponent = float(rooted.source.exponent) if rooted.source else 0.0
    state = state.mapped(to_host) if check else state
    state = state.astype(np.result_type(state.dtype, float))
    original, tables = list(state.tensors), dict(state.tables)
    for leaf, evidence in given.items():
        (node,) = state.topology.ends[leaf]
        matrix, table = _cut(state, leaf, evidence)
        row = to_backend(matrix.astype(state.dtype), original[0])
        tables.pop(leaf, None)
        if table is not None:
            tables[leaf] = to_backend(table.astype(state.dtype), row)
        if check:
            _check_pair(state, original[node], leaf, row)
        state.absorb(node, leaf, row)
    state.tables = tables
    state.canonize(zero=_ROUNDING * check)
    tree = Rooted.from_state(state.to_backend(rooted.like)).astype(rooted.dtype)
    return tree, 2 * math.log(10) * float(state.exponent)
