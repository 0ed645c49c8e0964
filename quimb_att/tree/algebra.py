"""Sums of states that share one topology."""

import cmath
from dataclasses import replace

import autoray as ar
import numpy as np

from ..backends import astype, differentiable, to_host
from .rooted import Rooted
from .state import TreeState


def added(first: TreeState, second: TreeState, factor: complex = 1) -> TreeState:
    """``first + factor * second``, on the same edges. Their bonds add up."""
    exponent = max(float(to_host(state.exponent)) for state in (first, second))
    own, topology = list(first.tensors), first.topology
    found = {
        frozenset(legs): (legs, tensor)
        for legs, tensor in zip(second.topology.legs, second.tensors, strict=True)
    }
    other = []
    for legs in topology.legs:
        theirs, tensor = found[frozenset(legs)]
        other.append(ar.do("transpose", tensor, tuple(map(theirs.index, legs))))
    own[0] = own[0] * 10 ** (first.exponent - exponent)
    other[0] = other[0] * (factor * 10 ** (second.exponent - exponent))
    dtype, tensors = np.result_type(first.dtype, second.dtype), []
    both = [astype(t, dtype) for t in differentiable(own + other)]
    for legs, a, b in zip(topology.legs, both, both[len(own) :], strict=False):
        inner = np.array(legs) >= topology.n_leaves
        after = tuple((0, size) for size in (inner * b.shape).tolist())
        before = tuple((size, 0) for size in (inner * a.shape).tolist())
        tensors.append(ar.do("pad", a, after) + ar.do("pad", b, before))
    return TreeState(topology.copy(), tensors, None, exponent, first.tables)


def _turned(state: TreeState, factor: complex) -> TreeState:
    return replace(state, tensors=[factor * state.tensors[0], *state.tensors[1:]])


def real_parts(state: TreeState) -> list[TreeState]:
    """Twice the real and the imaginary part of a host state, on the same tables.

    They are taken at the global phase that makes the first the largest, which is where
    ``sum(psi**2)`` is positive.
    """
    rooted = Rooted.from_state(state)
    sent = {leaf: np.eye(rooted.sizes[leaf]) for leaf in range(rooted.n_leaves)}
    for (out, a, b, _), tensor in rooted:
        ket = (sent.pop(a) @ tensor @ sent.pop(b)).reshape(len(tensor), -1)
        sent[out] = ket @ tensor.reshape(len(tensor), -1).T
    state = _turned(state, cmath.exp(-0.5j * cmath.phase(sent[rooted.top].item())))
    mirror = replace(state, tensors=[tensor.conj() for tensor in state.tensors])
    return [added(state, mirror), _turned(added(state, mirror, -1), -1j)]
