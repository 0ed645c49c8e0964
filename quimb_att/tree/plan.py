"""The order of a tree's contractions: one rooting, and one grouping into levels."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from .topology import NO_NODE, Topology


class Join(NamedTuple):
    """The tensor at ``node`` joins the edges ``a`` and ``b`` into the edge ``out``."""

    out: int
    a: int
    b: int
    node: int


def hang(
    topology: Topology, root: int | None = None, edge: int | None = None
) -> list[Join]:
    """The ``n - 1`` joins that take ``n`` leaves to one number, children first.

    The tree hangs from a point on ``edge``, which is by default the highest edge of
    ``root``, which is by default the middle node. That point is the last join, and has
    no node. Its ``b`` is ``edge``. Its ``a``, which leads to ``root``, and its ``out``
    are two new edges, numbered after the topology's.
    """
    root = topology.middle() if root is None else root
    edge = max(topology.legs[root]) if edge is None else edge
    new, joins = len(topology.ends), []
    for node, up in [*reversed(topology.descent(root)), (root, edge)]:
        a, b = topology.others(node, up)
        joins.append(Join(new if node == root else up, a, b, node))
    return [*joins, Join(new + 1, new, edge, NO_NODE)]


def levels[Kind: Hashable](
    joins: Sequence[Sequence[int]], kind: Callable[[int], Kind], *, late: bool = False
) -> list[dict[Kind, list[int]]]:
    """Group joins that can be contracted in one call.

    Parameters
    ----------
    joins : sequence
        Each starts with ``(out, a, b)``. Children come first, and the top last.
    kind : callable
        Of a join's position: equal for those that can share a call.
    late : bool
        By default a join runs as soon as its inputs are there, and a group is in the
        order given. If ``late``, it runs just before its parent, so that each level
        reads the one below alone, and a group is in the order of the parents.

    Returns
    -------
    list of dict
        From the leaves up, each level's positions in ``joins`` by their kind.
    """
    rows: list[list[int]] = []
    if late:
        maker = {join[0]: position for position, join in enumerate(joins)}
        row = [len(joins) - 1]
        while row:
            rows.append(row)
            row = [
                maker[edge] for at in row for edge in joins[at][1:3] if edge in maker
            ]
        rows.reverse()
    else:
        heights: dict[int, int] = {}
        for position, (out, a, b, *_) in enumerate(joins):
            heights[out] = 1 + max(heights.get(a, -1), heights.get(b, -1))
            if heights[out] == len(rows):
                rows.append([])
            rows[heights[out]].append(position)
    groups: list[dict[Kind, list[int]]] = [{} for _ in rows]
    for level, row in zip(groups, rows, strict=True):
        for position in row:
            level.setdefault(kind(position), []).append(position)
    return groups
