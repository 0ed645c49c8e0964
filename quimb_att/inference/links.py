"""A tree's tensors as seen from its middle, with long chains made shorter.

A *link* is a tensor with one site and two bonds. A few links in a row multiply,
whatever the data, into one *fold*: a link whose site has their joint states.
"""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

import numpy as np

from ..tree.network import Layout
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


def hang(layout: Layout, shapes: tuple[Shape, ...]) -> dict[int, Node]:
    """Every node, parents first, under an identity on the middle bond.

    The identity's number follows the tensors'.
    """
    topology = layout.topology
    shapes = tuple((*shape, 1, 1)[:3] for shape in shapes)
    root = topology.middle()
    axis = int(np.argmax(topology.legs[root]))
    middle, size = topology.legs[root][axis], shapes[root][axis]

    def source(node: int, edge: int) -> tuple[int, int]:
        return topology.across(node, edge), edge + 1 if edge < topology.n_leaves else 0

    top = len(shapes)
    below = [(root, 0), source(root, middle)]
    nodes = {top: Node(top, (1, size, size), (0, 1, 2), below)}
    for node, up in [(root, middle), *topology.descent(root)]:
        legs, shape = topology.legs[node], shapes[node]
        sides = [axis for axis in range(3) if legs[axis] != up]
        sides.sort(key=shape.__getitem__, reverse=True)
        below = [source(node, legs[axis]) for axis in sides]
        nodes[node] = Node(node, shape, (legs.index(up), *sides), below)
    return nodes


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
