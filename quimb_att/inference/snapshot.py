"""A network's canonical form, reused while its arrays hold the same bytes."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import quimb.tensor as qtn

from ..data import Schema
from ..kernels import serial_blas
from ..tree.network import read_layout, read_state, to_host
from ..tree.rooted import Rooted

_known: weakref.WeakKeyDictionary[Any, tuple[Any, Rooted]] = weakref.WeakKeyDictionary()


def rooted_form(tn: qtn.TensorNetworkGenVector) -> Rooted:
    """The normalised state of ``tn``, in its own precision.

    The contents are compared on every call, so no edit can leave this stale.
    """
    arrays = [to_host(tensor.data) for tensor in tn.tensor_map.values()]
    contents = read_layout(tn), [(a.shape, a.dtype, a.tobytes()) for a in arrays]
    known = _known.get(tn)
    if known is None or known[0] != contents:
        state = read_state(tn)
        with serial_blas():
            rooted = Rooted.from_state(state.astype(np.result_type(state.dtype, float)))
        known = _known[tn] = contents, rooted.astype(state.dtype)
    return known[1]


def check_site_sizes(schema: Schema, size: Callable[[int], int]) -> None:
    """Refuse a network whose sites no longer have their columns' states."""
    for leaf, states in enumerate(schema.sizes):
        if size(leaf) != states:
            raise ValueError(
                f"The site {schema.sites[leaf]!r} has {size(leaf)} states, but its "
                f"column has {states}. BornTree.from_tn(tn) makes a tree on plain "
                "states."
            )
