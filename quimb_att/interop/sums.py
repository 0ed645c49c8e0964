"""The sum of two trees."""

import autoray as ar
import numpy as np
import quimb.tensor as qtn

from ..backends import astype, differentiable, to_host
from ..tree.moves import TooLargeError, restructure
from ..tree.network import read_state, write_state
from ..tree.state import TreeState
from ..tree.truncation import Truncation

# Unlike structures make bonds grow exponentially, so a sum gives up early.
MAX_SUM_MERGE = 2**18


def add_trees(
    tn: qtn.TensorNetworkGenVector, other: qtn.TensorNetworkGenVector, sign: int
) -> None:
    """Add ``sign * other`` to ``tn`` in place, keeping the structure of ``tn``."""
    if tn.site_inds != other.site_inds:
        raise ValueError("Only trees on the same sites, in one order, can be added.")
    for site, ind in zip(tn.sites, tn.site_inds, strict=True):
        if tn.ind_size(ind) != other.ind_size(ind):
            raise ValueError(
                f"Cannot add: the site {site!r} has {tn.ind_size(ind)} states in "
                f"one tree and {other.ind_size(ind)} in the other."
            )
    first, second = read_state(tn), read_state(other)
    first.canonize()
    second.canonize()
    topology = first.topology
    try:
        second = restructure(second, topology, Truncation(cutoff=0.0), MAX_SUM_MERGE)
    except TooLargeError as error:
        raise ValueError(
            "These trees differ too much in structure for an exact sum: the second "
            "would need huge bonds on the structure of the first. Approximate it "
            "there first, with tn.fit(other, method='tree')."
        ) from error
    exponent = max(float(to_host(state.exponent)) for state in (first, second))
    first.tensors[0] = first.tensors[0] * 10 ** (first.exponent - exponent)
    second.tensors[0] = second.tensors[0] * (sign * 10 ** (second.exponent - exponent))
    dtype, tensors = np.result_type(first.dtype, second.dtype), []
    both = [astype(t, dtype) for t in differentiable(first.tensors + second.tensors)]
    for legs, a, b in zip(topology.legs, both, both[len(both) // 2 :], strict=False):
        inner = np.array(legs) >= topology.n_leaves
        after = tuple((0, size) for size in (inner * b.shape).tolist())
        before = tuple((size, 0) for size in (inner * a.shape).tolist())
        tensors.append(ar.do("pad", a, after) + ar.do("pad", b, before))
    write_state(tn, TreeState(topology, tensors, None, exponent))
