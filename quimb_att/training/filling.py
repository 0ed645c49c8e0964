"""Training rows with their missing cells drawn from the model, again and again."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..inference.gibbs import redraw
from ..inference.likelihood import complete
from ..tree.rooted import Rooted
from . import constants
from .rows import Rows
from .stream import Stream

Model = Callable[[], Rooted]

# Independent draws free the cells that hold each other in place under Gibbs passes.
# They cost a power of the bond more, so past the cheap bond only so many rows get one.
_EXACT_EVERY, _MOST_EXACT = 6, 1 << 14
_CHEAP_BOND = 6
_LEAST_DRAWS = 1 << 14


def with_copies(rows: Rows) -> Rows:
    """The rows, with a copy of each incomplete one for each filling that it gets."""
    if not rows.has_holes:
        return rows
    draws, due = rows.observations, constants.FILLED_ROWS * rows.weights / rows.total
    fillings = np.clip(
        due, np.minimum(draws, constants.FILLINGS), constants.FILLINGS * draws
    ).clip(1)
    return rows.repeated(np.where(rows.codes.min(1) < 0, fillings, 1).astype(int))


class Teacher(NamedTuple):
    """A tree that fills the holes of some sites, in place of the one in training.

    It knows each site only from its ``lowest`` to its ``highest`` state.
    """

    sites: np.ndarray
    rooted: Rooted
    lowest: np.ndarray
    highest: np.ndarray


def taught(
    rows: Rows | Stream, teachers: Sequence[Teacher], rng: np.random.Generator
) -> Rows | Stream:
    """The rows, with the teachers' sites filled once and for all."""
    if not teachers or isinstance(rows, Stream):
        return rows
    rows = with_copies(rows)
    codes = rows.codes.copy()
    for sites, rooted, lowest, highest in teachers:
        known = np.where(codes < 0, codes, codes.clip(lowest, highest))
        own = codes[:, sites]
        codes[:, sites] = np.where(own < 0, complete(rooted, known, rng)[:, sites], own)
    return Rows(codes, rows.weights, rows.draws)


class Filler:
    """Complete versions of some rows. Rows with no holes pass through."""

    def __init__(self, rows: Rows | Stream) -> None:
        self.has_holes = rows.has_holes
        self.rows = with_copies(rows) if isinstance(rows, Rows) else rows
        self._latest: np.ndarray | None = None
        self._draws = 0

    def _filled(self, rows: Rows, model: Model, rng: np.random.Generator) -> Rows:
        if not self.has_holes:
            return rows
        return Rows(complete(model(), rows.codes, rng), rows.weights)

    def windows(
        self, model: Model, rng: np.random.Generator
    ) -> Iterator[tuple[Rows, int]]:
        """Complete rows for small steps, and how many to draw before the next."""
        if isinstance(self.rows, Stream):
            for rows in self.rows.windows(rng):
                yield self._filled(rows, model, rng), len(rows)
        while True:
            rows = self.draw(len(self.rows), model, rng)
            yield rows, max((8 if self.has_holes else 2) * len(rows), _LEAST_DRAWS)

    def draw(self, size: int, model: Model, rng: np.random.Generator) -> Rows:
        """A batch of at most ``size`` complete rows."""
        rows = self.rows
        if not self.has_holes or isinstance(rows, Stream) or len(rows) > 8 * size:
            return self._filled(rows.batch(size, rng), model, rng)
        rooted = model()
        cheap = max(step.shape[0] for step in rooted.steps) <= _CHEAP_BOND
        self._draws = 0 if cheap else (self._draws + 1) % _EXACT_EVERY
        few = len(rows) <= _MOST_EXACT
        if self._latest is None or cheap or (few and not self._draws):
            self._latest = complete(rooted, rows.codes, rng)
        else:
            self._latest = redraw(rooted, self._latest, rows.codes < 0, rng)
            if not self._draws:
                some = rng.choice(len(rows), _MOST_EXACT, replace=False)
                self._latest[some] = complete(rooted, rows.codes[some], rng)
        return Rows(self._latest, rows.weights).batch(size, rng)
