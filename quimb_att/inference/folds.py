"""A tree's tensors as seen from its middle, with long chains made shorter.

A *link* is a tensor with one site and two bonds. A few links in a row multiply,
whatever the data, into one *fold*: a link whose site has their joint states.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from ..tree.network import Layout
from ..tree.plan import hang
from ..tree.topology import NO_NODE

Shape = tuple[int, ...]
# Past these, a fold's arithmetic costs more than the calls that it saves.
_FOLD_STATES = 64
_FOLD_ENTRIES = 4096
# Shorter chains mostly share their levels with other branches.
_LEAST_CHAIN = 16


class Node(NamedTuple):
    """A tensor, and the transposition to (up, left, right).

    ``below`` has, for each side, the node or ``NO_NODE``, and the site from 1 or 0.
    """

    number: int
    shape: Shape
    axes: Shape
    below: list[tuple[int, int]]

    @property
    def oriented(self) -> Shape:
        return tuple(self.shape[axis] for axis in self.axes)

    def site_first(self) -> Node:
        if self.below[0][1]:
            return self
        up, left, right = self.axes
        return self._replace(axes=(up, right, left), below=self.below[::-1])


def oriented_nodes(layout: Layout, shapes: tuple[Shape, ...]) -> dict[int, Node]:
    """Every node, parents first, under an identity on the middle bond.

    The identity's number follows the tensors'.
    """
    topology = layout.topology
    shapes = tuple((*shape, 1, 1)[:3] for shape in shapes)
    *joins, top = hang(topology)
    makers = {join.out: join.node for join in joins}

    def source(edge: int) -> tuple[int, int]:
        return makers.get(edge, NO_NODE), 0 if edge in makers else edge + 1

    nodes = {}
    for out, a, b, node in reversed(joins):
        legs, shape = topology.legs[node], shapes[node]
        sides = sorted(map(legs.index, (a, b)), key=shape.__getitem__, reverse=True)
        up = legs.index(top.b if out == top.a else out)
        nodes[node] = Node(node, shape, (up, *sides), [source(legs[i]) for i in sides])
    size, below = nodes[joins[-1].node].oriented[0], [source(top.a), source(top.b)]
    return {len(shapes): Node(len(shapes), (1, size, size), (0, 1, 2), below)} | nodes


def find_folds(nodes: dict[int, Node]) -> list[list[Node]]:
    """Equally long runs of links, each from the top down and with its site left."""
    links = {
        number: link
        for number, node in nodes.items()
        if [child for child, _ in node.below].count(NO_NODE) == 1
        for link in [node.site_first()]
        if link.oriented[1] * np.prod(link.shape) <= _FOLD_ENTRIES
    }
    if not links:
        return []
    size = Counter(link.oriented[1] for link in links.values()).most_common(1)[0][0]
    links = {n: link for n, link in links.items() if link.oriented[1] == size}
    bond = max(max(link.oriented[::2]) for link in links.values())
    states = min(_FOLD_STATES, _FOLD_ENTRIES // bond**2)
    length = sum(max(size, 2) ** k <= states for k in range(1, states.bit_length()))
    folds = []
    for number in list(links) if length > 1 else ():
        chain = []
        while number in links:
            chain.append(links.pop(number))
            number = chain[-1].below[1][0]
        if len(chain) >= _LEAST_CHAIN:
            starts = range(len(chain) % length, len(chain), length)
            folds += [chain[start : start + length] for start in starts]
    return folds
