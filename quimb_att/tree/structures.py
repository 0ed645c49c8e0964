"""Starting structures, as lists of merges (see ``Topology.from_merges``)."""

from collections.abc import Hashable, Iterable, Sequence, Set
from typing import Any

import numpy as np

from ..limits import check_count
from .topology import Topology

Structure = str | Iterable[Any]
"""One of ``NAMES``, or nested groups of sites."""

Merges = list[tuple[int, int]]
NAMES = ("mutual_info", "random", "chain", "balanced")


def _queue_merges(n: int, rng: np.random.Generator | None) -> Merges:
    """Join two clusters at a time: at random, or else the first two."""
    clusters = list(range(n))
    merges = []
    for cluster in range(n, 2 * n - 1):
        first, second = (
            clusters.pop(int(rng.integers(len(clusters))) if rng else 0)
            for _ in range(2)
        )
        merges.append((first, second))
        clusters.insert(0, cluster)
    return merges


def _halves(items: Sequence[Any]) -> Any:
    if len(items) == 1:
        return items[0]
    half = (len(items) + 1) // 2
    return (_halves(items[:half]), _halves(items[half:]))


def _is_group(item: Any, tuple_sites: Iterable[tuple[Any, ...]]) -> bool:
    if isinstance(item, Set):
        raise ValueError(f"The group {item!r} has no order: write it as a tuple.")
    if isinstance(item, tuple):
        # Hashing would walk the whole of a deep structure at every level.
        return not any(item == site for site in tuple_sites)
    return isinstance(item, Iterable) and not isinstance(item, str)


def _nested_merges(nested: Any, sites: Sequence[Hashable]) -> Merges:
    """Merges for nested groups of sites. A longer group becomes a chain."""
    unused = {site: leaf for leaf, site in enumerate(sites)}
    tuple_sites = {site for site in sites if isinstance(site, tuple)}
    merges: Merges = []
    done: list[int] = []
    join = object()
    stack = [nested]
    while stack:
        item = stack.pop()
        if item is join:
            merges.append((done.pop(-2), done.pop()))
            done.append(len(sites) + len(merges) - 1)
        elif _is_group(item, tuple_sites):
            if not (members := list(item)):
                raise ValueError("The structure holds an empty group.")
            for member in members[:0:-1]:
                stack += [join, member]
            stack.append(members[0])
        elif item in unused:
            done.append(unused.pop(item))
        else:
            fault = "appears twice" if item in sites else "is not a site"
            raise ValueError(f"{item!r} in the structure {fault}.")
    if unused:
        raise ValueError(f"The structure leaves out the sites {list(unused)[:10]}.")
    return merges


def fixed_topology(
    structure: Structure, sites: Sequence[Hashable], rng: np.random.Generator
) -> Topology:
    """The topology for a structure that needs no data."""
    n = len(sites)
    if not isinstance(structure, str):
        merges = _nested_merges(structure, sites)
    elif structure == "balanced":
        merges = _nested_merges(_halves(range(n)), range(n))
    elif structure in ("chain", "random"):
        merges = _queue_merges(n, rng if structure == "random" else None)
    elif structure == "mutual_info":
        raise ValueError("The 'mutual_info' structure needs data: use from_data.")
    else:
        raise ValueError(
            f"Unknown structure {structure!r}: use one of {NAMES}, "
            "or nested tuples of sites."
        )
    return Topology.from_merges(merges)


def image_structure(height: int, width: int, layout: str = "balanced") -> Structure:
    """A structure for images whose pixels are flattened row by row.

    Parameters
    ----------
    height, width : int
        The image's shape.
    layout : {"balanced", "snake"}
        Halve the longer side again and again, or chain the rows in
        alternating directions.

    Returns
    -------
    tuple
        Nested sites, for the ``structure`` argument.
    """
    height, width = check_count("height", height), check_count("width", width)
    pixels = np.arange(height * width).reshape(height, width)
    if layout == "snake":
        pixels[1::2] = pixels[1::2, ::-1]
        return tuple(pixels.ravel().tolist())
    if layout != "balanced":
        raise ValueError(f"Unknown layout {layout!r}: use 'balanced' or 'snake'.")

    def halve(patch: np.ndarray) -> Any:
        if patch.size == 1:
            return patch.item()
        axis = int(patch.shape[1] >= patch.shape[0])
        return tuple(halve(half) for half in np.array_split(patch, 2, axis))

    return halve(pixels)
