"""The sum of two trees."""

import quimb.tensor as qtn

from ..tree.algebra import added
from ..tree.moves import TooLargeError, restructure
from ..tree.network import read_state, write_state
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
    try:
        second = restructure(
            second, first.topology, Truncation(cutoff=0.0), MAX_SUM_MERGE
        )
    except TooLargeError as error:
        raise ValueError(
            "These trees differ too much in structure for an exact sum: the second "
            "would need huge bonds on the structure of the first. Approximate it "
            "there first, with tn.fit(other, method='tree')."
        ) from error
    write_state(tn, added(first, second, sign))
