"""A schedule that contracts a tree in a few large batches, deepest first.

Tensors of like size form a *family*, padded to one shape. Each *level* holds
the tensors at one depth, and reads the messages of the level below from a pool
whose slot 0 is zero. Consecutive levels padded to one width form a *stage*,
which jax compiles as a single loop.
"""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..tree.network import Layout
from ..tree.topology import NO_NODE

Shape = tuple[int, ...]
# Idle places that cost about as much to run as one more loop costs to compile.
_IDLE_ALLOWANCE = 128


class Stack(NamedTuple):
    """Tensors of one shape, and the transposition to (up, left, right)."""

    nodes: tuple[int, ...]
    shape: Shape
    axes: Shape


class Family(NamedTuple):
    """Stacks padded to ``shape``; stage by stage, they are used in ``order``."""

    stacks: tuple[Stack, ...]
    shape: Shape
    order: np.ndarray
    splits: list[int]


class Stage(NamedTuple):
    """For each family in use, ``(levels, 2, 2, width)`` inputs of its tensors.

    The middle axes are left or right, then pool slot or site. Sites count
    from 1, and 0 means that the input is not of that kind. ``sources`` says
    which of the four are used at all.
    """

    inputs: dict[int, np.ndarray]
    sources: dict[int, np.ndarray]
    levels: int
    slots: int


@dataclass(frozen=True, eq=False)
class Schedule:
    """Families and stages. The last tensor is an identity on the middle bond."""

    families: list[Family]
    stages: list[Stage]
    middle_size: int
    top_slot: int
    bond: int


class _Node(NamedTuple):
    number: int
    shape: Shape
    axes: Shape
    # On each side, the node below or NO_NODE, and the site from 1 or 0.
    below: list[tuple[int, int]]

    @property
    def oriented(self) -> Shape:
        return tuple(self.shape[axis] for axis in self.axes)

    @property
    def size_class(self) -> Shape:
        """Sizes up to 4, up to 16, ... go together, which bounds the padding."""
        return tuple(
            max((size - 1).bit_length() + 1, 2) // 2 for size in self.oriented[1:]
        )


def _levels(layout: Layout, shapes: tuple[Shape, ...]) -> list[list[_Node]]:
    topology = layout.topology
    shapes = tuple((*shape, 1, 1)[:3] for shape in shapes)
    root = topology.middle()
    axis = int(np.argmax(topology.legs[root]))
    middle, size = topology.legs[root][axis], shapes[root][axis]

    def source(node: int, edge: int) -> tuple[int, int]:
        return topology.across(node, edge), edge + 1 if edge < topology.n_leaves else 0

    top = _Node(
        len(shapes), (1, size, size), (0, 1, 2), [(root, 0), source(root, middle)]
    )
    levels = [[top]]
    frontier = [(node, middle) for node in topology.ends[middle]]
    while frontier:
        level, deeper = [], []
        for node, up in frontier:
            legs, shape = topology.legs[node], shapes[node]
            sides = [axis for axis in range(3) if legs[axis] != up]
            sides.sort(key=shape.__getitem__, reverse=True)
            below = [source(node, legs[axis]) for axis in sides]
            level.append(_Node(node, shape, (legs.index(up), *sides), below))
            deeper += [
                (child, legs[axis])
                for axis, (child, _) in zip(sides, below, strict=True)
                if child != NO_NODE
            ]
        levels.append(level)
        frontier = deeper
    return levels[::-1]


def _runs(levels: list[list[_Node]], loops: bool) -> list[list[list[_Node]]]:
    """Cut the levels into runs that padding makes at most twice as large."""
    runs: list[list[list[_Node]]] = []
    widths: Counter[Shape] = Counter()
    work = 0
    for level in levels:
        own = Counter(node.size_class for node in level)
        widths, work = widths | own, work + len(level)
        if (
            loops
            and runs
            and widths.total() * (len(runs[-1]) + 1) <= 2 * work + _IDLE_ALLOWANCE
        ):
            runs[-1].append(level)
        else:
            runs.append([level])
            widths, work = own, len(level)
    return runs


@functools.lru_cache(maxsize=16)
def schedule(layout: Layout, shapes: tuple[Shape, ...], loops: bool) -> Schedule:
    """Plan the contraction. Without ``loops``, every level is its own stage."""
    levels = _levels(layout, shapes)
    members: dict[Shape, dict[tuple[Shape, Shape], list[int]]] = {}
    for node in (node for level in levels for node in level):
        stacks = members.setdefault(node.size_class, defaultdict(list))
        stacks[node.shape, node.axes].append(node.number)
    family_of = {size_class: family for family, size_class in enumerate(members)}
    row = {
        index: position
        for stacks in members.values()
        for position, index in enumerate(i for s in stacks.values() for i in s)
    }

    stages = []
    orders: list[list[np.ndarray]] = [[] for _ in members]
    slot = {NO_NODE: 0}
    filled = 0
    for run in _runs(levels, loops):
        inputs, used = {}, 0
        groups = []
        for size_class, family in family_of.items():
            lanes = [[n for n in level if n.size_class == size_class] for level in run]
            if width := max(map(len, lanes)):
                groups.append((family, lanes, width))
                for lane in lanes:
                    slot.update({n.number: 1 + used + i for i, n in enumerate(lane)})
                used += width
        for family, lanes, width in groups:
            order = np.zeros((len(run), width), np.int32)
            inputs[family] = np.zeros((len(run), 2, 2, width), np.int32)
            for step, lane in enumerate(lanes):
                for i, node in enumerate(lane):
                    order[step, i] = row[node.number]
                    inputs[family][step, ..., i] = [(slot[c], s) for c, s in node.below]
            orders[family].append(order.ravel())
        # A loop's pool keeps one size, so it must also hold what enters it.
        slots = 1 + max(used, filled * (len(run) > 1))
        sources = {f: np.any(table, axis=(0, 3)) for f, table in inputs.items()}
        stages.append(Stage(inputs, sources, len(run), slots))
        filled = used

    families = []
    for stacks, parts in zip(members.values(), orders, strict=True):
        padded = np.max([[shape[axis] for axis in axes] for shape, axes in stacks], 0)
        families.append(
            Family(
                tuple(Stack(tuple(nodes), *key) for key, nodes in stacks.items()),
                tuple(padded.tolist()),
                np.concatenate(parts),
                np.cumsum([len(part) for part in parts])[:-1].tolist(),
            )
        )
    bond = max(family.shape[0] for family in families)
    top = levels[-1][0]
    return Schedule(families, stages, top.shape[1], slot[top.number], bond)
