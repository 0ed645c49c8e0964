"""Columns that a column of many labels fixes, as a city fixes its country.

Beside their parent they cost the tree nothing. Further off, every bond on the way must
carry them for each rare label, and what little it drops pairs those wrongly.
"""

from collections.abc import Sequence

import numpy as np

from ...data.context import FEW_LABELS
from ...tree.topology import Topology
from .. import constants
from ..rows import Rows

# Each pair of a parent and another site costs a pass over the rows.
_MOST_PAIRS = 4096


def _fixes(parent: np.ndarray, child: np.ndarray, weights: np.ndarray) -> bool:
    """Whether two rows of one label seldom differ in the child, as others often do."""
    cells = np.unique(parent * (child.max() + 1) + child, return_inverse=True)[1]

    def pairs(groups: np.ndarray) -> float:
        """The chance, times the total weight, that a row's partner is in its group."""
        return float(weights @ (np.bincount(groups, weights)[groups] - weights))

    total, alike = pairs(0 * parent), pairs(parent)
    if alike < weights @ weights:
        return False
    differ_inside, differ = 1 - pairs(cells) / alike, 1 - pairs(child) / total
    return differ_inside < constants.FAMILY_ERRORS * differ


def find_parents(rows: Rows, sizes: Sequence[int]) -> dict[int, int]:
    """For each site that one of many labels fixes, the largest such."""
    order = np.argsort(sizes, kind="stable")[::-1].tolist()
    wide = [site for site in order if sizes[site] > FEW_LABELS]
    parents: dict[int, int] = {}
    for parent in wide[: _MOST_PAIRS // len(sizes)]:
        for child in () if parent in parents else order[order.index(parent) + 1 :]:
            seen = rows.codes[:, [parent, child]].min(1) >= 0
            own, other = rows.codes[:, [parent, child]][seen].T.astype(int)
            if (
                child not in parents
                and seen.any()
                and _fixes(own, other, rows.weights[seen])
            ):
                parents[child] = parent
    return parents


def family_bonds(topology: Topology, parents: dict[int, int]) -> set[int]:
    """The bonds that have one parent on a side, with none but its children."""
    bonds = set()
    for parent in set(parents.values()):
        family = {child for child, own in parents.items() if own == parent}
        root = topology.ends[parent][0]
        for node, up in reversed(topology.descent(root)):
            if family.issuperset(topology.others(node, up)):
                family.add(up)
        node, edge = root, parent
        while len(onward := set(topology.others(node, edge)) - family) == 1:
            if (edge := onward.pop()) not in topology.bonds:
                break
            bonds.add(edge)
            node = topology.across(node, edge)
    return bonds
