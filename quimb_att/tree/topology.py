"""The shape of a tree of rank-3 tensors, as integers."""

from collections import deque
from collections.abc import Collection, Iterable, Sequence

NO_NODE = -1
MIN_LEAVES = 3


class Topology:
    """An unrooted tree in which every node has three edges.

    Edges ``0 .. n_leaves - 1`` are the sites, and the rest are inner bonds.
    One or two sites are padded to three leaves with edges of size one.

    Attributes
    ----------
    legs : list[list[int]]
        For each node, the edge on each axis of its tensor.
    ends : list[list[int]]
        For each edge, the one or two nodes that hold it.
    """

    def __init__(self, legs: Iterable[Sequence[int]]) -> None:
        self.legs = [list(edges) for edges in legs]
        self.n_leaves = len(self.legs) + 2
        self.ends: list[list[int]] = [[] for _ in range(2 * self.n_leaves - 3)]
        for node, edges in enumerate(self.legs):
            for edge in edges:
                self.ends[edge].append(node)

    @classmethod
    def from_merges(cls, merges: Sequence[Sequence[int]]) -> Topology:
        """Build from the ``n - 1`` pairs that join ``n`` leaves into one.

        Merge ``i`` makes cluster ``n + i``, as in a SciPy linkage.
        """
        n = len(merges) + 1
        if n <= MIN_LEAVES:
            return cls([range(MIN_LEAVES)])
        legs = [[n + i, int(a), int(b)] for i, (a, b) in enumerate(merges[:-1])]
        # The last merge joins its two clusters by a single edge.
        legs[-1][0] = int(min(merges[-1]))
        return cls(legs)

    def copy(self) -> Topology:
        return Topology(self.legs)

    @property
    def bonds(self) -> range:
        """The inner edges."""
        return range(self.n_leaves, len(self.ends))

    def across(self, node: int, edge: int) -> int:
        """The node at the other end of ``edge``, or ``NO_NODE`` for a site."""
        ends = self.ends[edge]
        return NO_NODE if len(ends) == 1 else ends[ends[0] == node]

    def others(self, node: int, edge: int) -> list[int]:
        """The two edges of ``node`` besides ``edge``, in axis order."""
        return [other for other in self.legs[node] if other != edge]

    def descent(self, root: int, barred: int = NO_NODE) -> list[tuple[int, int]]:
        """Every node but ``root`` with its edge to the root, depth first.

        Parents come before their children: reverse it to work inwards. The nodes
        beyond a ``barred`` edge of the root are left out.
        """
        order = []
        stack = [(root, barred)]
        while stack:
            node, up = stack.pop()
            order.append((node, up))
            for edge in self.legs[node]:
                if edge != up and edge >= self.n_leaves:
                    stack.append((self.across(node, edge), edge))
        return order[1:]

    def path(self, start: int, goals: Collection[int]) -> list[int]:
        """The edges from the node ``start`` to the nearest goal, looking no farther."""
        came_by = {start: NO_NODE}
        queue = deque([start])
        while (node := queue.popleft()) not in goals:
            for edge in self.legs[node]:
                if edge >= self.n_leaves and edge != came_by[node]:
                    queue.append(self.across(node, edge))
                    came_by[queue[-1]] = edge
        edges = []
        while node != start:
            edges.append(came_by[node])
            node = self.across(node, came_by[node])
        return edges[::-1]

    def middle(self) -> int:
        """The node whose farthest node is nearest."""

        def farthest(node: int) -> int:
            depth = {node: 0}
            for child, edge in self.descent(node):
                depth[child] = depth[self.across(child, edge)] + 1
            return max(depth, key=depth.__getitem__)

        node = farthest(0)
        diameter = self.path(node, [farthest(node)])
        for edge in diameter[: len(diameter) // 2]:
            node = self.across(node, edge)
        return node

    def follow_legs(self, first: int, second: int) -> None:
        """Bring ``ends`` up to date, after two neighbours have exchanged edges."""
        pair = first, second
        for edge in self.legs[first] + self.legs[second]:
            self.ends[edge] = [node for node in self.ends[edge] if node not in pair]
        for node in pair:
            for edge in self.legs[node]:
                self.ends[edge].append(node)
