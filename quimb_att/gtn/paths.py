"""The routes that strings take through a line or grid of sites."""

import math
from collections.abc import Iterable

import numpy as np

from ..limits import check_count

Paths = tuple[tuple[int, ...], ...]
Routes = str | int | Iterable[Iterable[int]]
_SNAKES = {"chain": 1, "snakes": 4}
NAMES = ("chain", "snakes", "rows_columns")


def _snake(grid: np.ndarray) -> np.ndarray:
    return np.concatenate([row[:: (-1) ** i] for i, row in enumerate(grid)])


def check_strings(strings: Routes) -> str | int | Paths:
    """A layout's name, a number of snakes, or lists of sites as plain tuples."""
    if isinstance(strings, str):
        if strings not in NAMES:
            raise ValueError(
                f"strings must be one of {NAMES}, a number of snakes, or lists of "
                f"sites, not {strings!r}."
            )
        return strings
    if not isinstance(strings, Iterable):
        return check_count("strings", strings)
    strings = list(strings)
    if not all(isinstance(path, Iterable) for path in strings):
        raise TypeError("strings must be a list of lists of sites, as in [[0, 1, 2]].")
    paths = tuple(
        tuple(check_count("A string's site", site, 0) for site in path)
        for path in strings
    )
    if not paths or not all(paths):
        raise ValueError("There must be a string, and each must visit a site.")
    return paths


def extent(strings: Routes, shape: tuple[int, ...]) -> tuple[int, int]:
    """The number of strings and the length of the longest, without tracing them."""
    strings, sites = check_strings(strings), math.prod(shape)
    if isinstance(strings, tuple):
        if (last := max(map(max, strings))) >= sites:
            raise ValueError(
                f"A string visits site {last}, but there are only {sites} sites."
            )
        return len(strings), max(map(len, strings))
    if strings == "rows_columns":
        return (1, sites) if sites in shape else (sum(shape), max(shape))
    return _SNAKES[strings] if isinstance(strings, str) else strings, sites


def string_paths(strings: Routes, shape: tuple[int, ...]) -> Paths:
    """The sites that each string visits, numbered row by row.

    Parameters
    ----------
    strings : {"chain", "snakes", "rows_columns"}, int or lists of sites
        ``"chain"`` is one snake, and ``"snakes"`` is four. On a grid, snakes
        wind along the rows and along the columns, from either side. On a line,
        or past the fourth, they start at evenly spaced sites and wrap round.
    shape : tuple of int
    """
    strings = check_strings(strings)
    count, sites = extent(strings, shape)[0], math.prod(shape)
    if isinstance(strings, tuple):
        return strings
    grid = np.arange(sites).reshape(-1, shape[-1])
    is_line = 1 in grid.shape
    if strings == "rows_columns":
        paths = [grid.ravel()] if is_line else [*grid, *grid.T]
    else:
        views = [grid] if is_line else [grid, grid.T, grid[:, ::-1], grid.T[:, ::-1]]
        laps = math.ceil(count / len(views))
        paths = [
            np.roll(_snake(view), -(lap * sites // laps))
            for lap in range(laps)
            for view in views
        ][:count]
    return tuple(tuple(path.tolist()) for path in paths)
