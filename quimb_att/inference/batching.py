"""A schedule that contracts a tree in a few large batches, deepest first.

Tensors of like size form a *family*, padded to one shape. Each *level* holds
the tensors at one depth, and reads the messages of the level below from a pool,
whose slots count from 1 so that 0 can mean none. Consecutive levels padded to one
width form a *stage*, which jax compiles as a single loop.
"""

import functools
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..kernels import size_class
from ..tree.network import Layout
from ..tree.plan import levels
from ..tree.topology import NO_NODE
from .folds import Node, Shape, find_folds, oriented_nodes

Level = dict[Shape, list[Node]]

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


def _levels(nodes: dict[int, Node], top: Node) -> list[Level]:
    members = [*(node for node in nodes.values() if node is not top), top]
    joins = [(node.number, *(child for child, _ in node.below)) for node in members]
    groups = levels(joins, lambda i: size_class(members[i].oriented[1:]), late=True)
    return [
        {kind: [members[i] for i in group] for kind, group in level.items()}
        for level in groups
    ]


def _runs(planned: list[Level], loops: bool) -> list[list[Level]]:
    """Cut the levels into runs that padding makes at most twice as large."""
    runs: list[list[Level]] = []
    widths: Counter[Shape] = Counter()
    work = 0
    for level in planned:
        own = Counter({kind: len(group) for kind, group in level.items()})
        widths, work = widths | own, work + own.total()
        if (
            loops
            and runs
            and widths.total() * (len(runs[-1]) + 1) <= 2 * work + _IDLE_ALLOWANCE
        ):
            runs[-1].append(level)
        else:
            runs.append([level])
            widths, work = own, own.total()
    return runs


@functools.lru_cache(maxsize=16)
def schedule(
    layout: Layout, shapes: tuple[Shape, ...], *, loops: bool, fold: bool
) -> Schedule:
    """Plan the contraction. Without ``loops``, every level is its own stage."""
    nodes = oriented_nodes(layout, shapes)
    top = nodes[len(shapes)]
    folds = _fold(nodes, 1 + layout.n_sites + SPARE_SITES) if fold else None
    planned = _levels(nodes, top)
    classes = dict.fromkeys(kind for level in planned for kind in level)

    stages = []
    parts: list[list[list[Node]]] = [[] for _ in classes]
    slot = {NO_NODE: 0}
    filled = 0
    for run in _runs(planned, loops):
        inputs, used = {}, 0
        groups = []
        for family, kind in enumerate(classes):
            rows = [level.get(kind, []) for level in run]
            if width := max(map(len, rows)):
                groups.append((family, rows, width))
                for row in rows:
                    slot.update({n.number: 1 + used + i for i, n in enumerate(row)})
                used += width
        for family, rows, width in groups:
            inputs[family] = np.zeros((len(run), 2, 2, width), np.int32)
            for step, row in enumerate(rows):
                for i, node in enumerate(row):
                    inputs[family][step, ..., i] = [(slot[c], s) for c, s in node.below]
            # An idle place reads zeros, so any tensor will do there.
            idle = max(rows, key=len)[:1] * width
            parts[family].append([n for row in rows for n in (row + idle)[:width]])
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
