"""An order of the leaves that the tree allows, with related ones side by side."""

import functools
from collections import deque

import numpy as np
from scipy.special import entr

from ..interop.export import centroid, leaf_spans
from ..tree.topology import Topology

# Neighbouring states are grouped down to this many, so that few rows show a relation.
_MOST_STATES = 6
_PASSES = 3


def related_order(topology: Topology, codes: np.ndarray) -> list[int]:
    """The leaves round a circle, where neighbours share much in the rows ``codes``."""
    n, root = topology.n_leaves, centroid(topology)
    if not topology.bonds:
        return list(range(n))
    sizes = np.maximum(codes.max(0) + 1, _MOST_STATES).astype(int)
    states = (codes.T * _MOST_STATES // sizes[:, None]).astype(np.uint8, order="C")

    terms = entr(np.arange(len(codes) + 1) / len(codes))

    def entropy(values: np.ndarray) -> float:
        return sum(terms[np.bincount(values)].tolist())

    singles = [*map(entropy, states)]

    @functools.cache
    def shared(a: int, b: int) -> float:
        return singles[a] + singles[b] - entropy(_MOST_STATES * states[a] + states[b])

    # Branches join at their most related ends.
    rows = {leaf: deque([leaf]) for leaf in range(n)}
    for node, up in [*reversed(topology.descent(root)), (root, -1)]:
        *parts, row = sorted((rows.pop(e) for e in topology.others(node, up)), key=len)
        for part in parts:
            ends = [(mine, its) for mine in (-1, 0) for its in (0, -1)]
            mine, its = max(ends, key=lambda e: shared(row[e[0]], part[e[1]]))
            (row.extend if mine else row.extendleft)(reversed(part) if its else part)
        rows[up] = row
    order = [*rows[-1]]
    # Then a branch is turned round wherever that suits its two neighbours.
    for _ in range(_PASSES):
        spans, turned = leaf_spans(topology, root, order), False
        # Children come first, so a turn moves no span that is still to come.
        for _, bond in reversed(topology.descent(root)):
            start, stop = spans[bond].start, spans[bond].stop
            before, first, last, after = (
                order[i % n] for i in (start - 1, start, stop - 1, stop)
            )
            kept = shared(before, first) + shared(last, after)
            if shared(before, last) + shared(first, after) > kept + 1e-9:
                order[start:stop], turned = order[start:stop][::-1], True
        if not turned:
            break
    return order
