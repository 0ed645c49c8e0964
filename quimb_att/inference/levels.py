"""A schedule that contracts a tree in a few large batches, deepest first.

Tensors of like size form a *family*, padded to one shape. Each *level* holds
the tensors at one depth, and reads the messages of the level below from a pool,
whose slots count from 1 so that 0 can mean none. Consecutive levels padded to one
width form a *stage*, which jax compiles as a single loop.
"""

from __future__ import annotations

import functools
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..tree.network import Layout
from ..tree.topology import NO_NODE
from .links import Node, Shape, find_folds, hang

# Idle places that cost about as much to run as one more loop costs to compile.
_IDLE_ALLOWANCE = 128
# Sites of size one, which pad a tree of fewer than three.
SPARE_SITES = 2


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
    which of the four are used at all. A ``direct`` stage reads the whole pool
    once and in order, so it needs no look-up.
    """

    inputs: dict[int, np.ndarray]
    sources: dict[int, np.ndarray]
    levels: int
    slots: int
    direct: bool


class Folds(NamedTuple):
    """The links of every fold, in the order of their ``(length, folds)`` sites.

    Each fold stands in for its first link, among ``nodes``. Their joint sites are
    numbered after all others.
    """

    links: Family
    sites: np.ndarray
    nodes: list[int]


@dataclass(frozen=True, eq=False)
class Schedule:
    """Families and stages. The last tensor is an identity on the middle bond."""

    families: list[Family]
    stages: list[Stage]
    folds: Folds | None
    middle_size: int
    top_slot: int
    bond: int


def _size_class(node: Node) -> Shape:
    """Sizes up to 4, up to 16, ... go together, which bounds the padding."""
    return tuple(max((size - 1).bit_length() + 1, 2) // 2 for size in node.oriented[1:])


def _family(parts: list[list[Node]]) -> Family:
    """The family that yields these tensors, a part at a time."""
    alike: dict[tuple[Shape, Shape], list[int]] = defaultdict(list)
    members = {node.number: node for part in parts for node in part}
    for node in members.values():
        alike[node.shape, node.axes].append(node.number)
    stacked = (number for numbers in alike.values() for number in numbers)
    row = {number: position for position, number in enumerate(stacked)}
    return Family(
        tuple(Stack(tuple(numbers), *key) for key, numbers in alike.items()),
        tuple(np.max([node.oriented for node in members.values()], 0).tolist()),
        np.array([row[node.number] for part in parts for node in part], np.int32),
        np.cumsum([len(part) for part in parts])[:-1].tolist(),
    )


def _fold(nodes: dict[int, Node], first_site: int) -> Folds | None:
    """Replace runs of links in ``nodes`` by folds, if there are any."""
    runs = find_folds(nodes)
    if not runs:
        return None
    steps = list(zip(*runs, strict=True))
    links = _family([[link for step in steps for link in step]])
    bond, size = max(links.shape[::2]), links.shape[1]
    for site, run in enumerate(runs, first_site):
        number, below = run[0].number, [(NO_NODE, site), run[-1].below[1]]
        nodes[number] = Node(number, (bond, size ** len(run), bond), (0, 1, 2), below)
    return Folds(
        links._replace(shape=(bond, size, bond)),
        np.array([[link.below[0][1] for link in step] for step in steps], np.int32),
        [link.number for link in steps[0]],
    )


def _levels(nodes: dict[int, Node], top: Node) -> list[list[Node]]:
    levels = [[top]]
    while below := [c for node in levels[-1] for c, _ in node.below if c != NO_NODE]:
        levels.append([nodes[child] for child in below])
    return levels[::-1]


def _runs(levels: list[list[Node]], loops: bool) -> list[list[list[Node]]]:
    """Cut the levels into runs that padding makes at most twice as large."""
    runs: list[list[list[Node]]] = []
    widths: Counter[Shape] = Counter()
    work = 0
    for level in levels:
        own = Counter(map(_size_class, level))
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
def schedule(
    layout: Layout, shapes: tuple[Shape, ...], *, loops: bool, fold: bool
) -> Schedule:
    """Plan the contraction. Without ``loops``, every level is its own stage."""
    nodes = hang(layout, shapes)
    top = nodes[len(shapes)]
    folds = _fold(nodes, 1 + layout.n_sites + SPARE_SITES) if fold else None
    levels = _levels(nodes, top)
    classes = dict.fromkeys(_size_class(node) for level in levels for node in level)

    stages = []
    parts: list[list[list[Node]]] = [[] for _ in classes]
    slot = {NO_NODE: 0}
    filled = 0
    for run in _runs(levels, loops):
        inputs, used = {}, 0
        groups = []
        for family, size_class in enumerate(classes):
            lanes = [[n for n in lvl if _size_class(n) == size_class] for lvl in run]
            if width := max(map(len, lanes)):
                groups.append((family, lanes, width))
                for lane in lanes:
                    slot.update({n.number: 1 + used + i for i, n in enumerate(lane)})
                used += width
        for family, lanes, width in groups:
            inputs[family] = np.zeros((len(run), 2, 2, width), np.int32)
            for step, lane in enumerate(lanes):
                for i, node in enumerate(lane):
                    inputs[family][step, ..., i] = [(slot[c], s) for c, s in node.below]
            # An idle place reads zeros, so any tensor will do there.
            idle = max(lanes, key=len)[:1] * width
            parts[family].append([n for lane in lanes for n in (lane + idle)[:width]])
        # A loop's pool keeps one size, so it must also hold what enters it.
        slots = max(used, filled * (len(run) > 1))
        sources = {f: np.any(table, axis=(0, 3)) for f, table in inputs.items()}
        reads = [s.tolist() for i in inputs.values() for s in i[0, :, 0] if s.any()]
        direct = len(run) == 1 and reads == [list(range(1, filled + 1))]
        stages.append(Stage(inputs, sources, len(run), slots, direct))
        filled = slots

    families = list(map(_family, parts))
    bond = max(family.shape[0] for family in families)
    return Schedule(families, stages, folds, top.shape[1], slot[top.number], bond)
