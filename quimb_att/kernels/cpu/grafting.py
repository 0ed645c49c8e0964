"""Cut each branch from a tree in turn, and graft it where the cuts carry least."""

import numpy as np

from ..compiling import inner, kernel


@inner
def _outwards(
    legs: np.ndarray, ends: np.ndarray, node: int, barred: int, tour: np.ndarray
) -> int:
    """List the edges beyond ``node``, breadth first, and return their number.

    A row of ``tour`` is an edge, its far node or -1, and the row of the edge before it.
    """
    count, at, came_by = 0, -1, barred
    while at < count:
        if at >= 0:
            came_by, node = tour[at, 0], tour[at, 1]
        for axis in range(3 if node >= 0 else 0):
            edge = legs[node, axis]
            if edge != came_by:
                tour[count, 0] = edge
                tour[count, 1] = ends[edge, 0] + ends[edge, 1] - node
                tour[count, 2] = at
                count += 1
        at += 1
    return count


@inner
def _replace(table: np.ndarray, row: int, old: int, new: int) -> None:
    for column in range(table.shape[1]):
        if table[row, column] == old:
            table[row, column] = new


@kernel
def regraft_each(
    legs: np.ndarray,
    ends: np.ndarray,
    cuts: np.ndarray,
    links: np.ndarray,
    edges: np.ndarray,
    allowances: np.ndarray,
    tour: np.ndarray,
    work: np.ndarray,
) -> float:
    """Move the smaller side of each of ``edges``, and return how far the cuts fell.

    ``cuts[e]`` is the sum of ``links`` between the two sides of an edge. A branch goes
    to the best other place, unless that raises the total by its allowance or more.
    ``legs``, ``ends`` (with -1 for a site) and ``cuts`` change in place.
    """
    n, fall = len(links), 0.0
    beyond, rise = work[0], work[1]
    for turn in range(len(edges)):
        stem = edges[turn]
        joint, top = ends[stem, 0], ends[stem, 1]
        count = _outwards(legs, ends, top, stem, tour)
        if count >= n:
            joint, top = top, joint
            count = _outwards(legs, ends, top, stem, tour)
        tour[count, 0] = stem
        # beyond[e] becomes the branch's links to the sites beyond e, seen from it.
        for edge in range(len(beyond)):
            beyond[edge] = 0
        for at in range(count + 1):
            member = tour[at, 0]
            if member < n:
                for site in range(n):
                    beyond[site] += links[member, site]
        count = _outwards(legs, ends, joint, stem, tour)
        for at in range(count - 1, 1, -1):
            beyond[tour[tour[at, 2], 0]] += beyond[tour[at, 0]]
        whole = beyond[tour[0, 0]] + beyond[tour[1, 0]]
        # The branch changes sides on each edge of its way. The edge that it leaves by
        # vanishes, and the one that it lands on is doubled.
        rise[0], rise[1] = -cuts[tour[0, 0]], -cuts[tour[1, 0]]
        best, lowest = -1, allowances[turn]
        for at in range(2, count):
            edge = tour[at, 0]
            rise[at] = rise[tour[at, 2]] + whole - 2 * beyond[edge]
            if rise[at] + cuts[edge] < lowest:
                best, lowest = at, rise[at] + cuts[edge]
        if best < 0:
            continue
        fall -= lowest
        goal, back = tour[best, 0], tour[best, 2]
        near = tour[back, 1]
        while back >= 2:
            cuts[tour[back, 0]] += whole - 2 * beyond[tour[back, 0]]
            back = tour[back, 2]
        freed, gap, other = tour[back, 0], tour[back, 1], tour[1 - back, 0]
        cuts[freed] = cuts[goal] + whole - 2 * beyond[goal]
        _replace(legs, gap, freed, other)
        _replace(ends, other, joint, gap)
        _replace(legs, near, goal, freed)
        _replace(ends, goal, near, joint)
        _replace(legs, joint, other, goal)
        _replace(ends, freed, gap, near)
    return fall
