"""Training rows with their missing cells drawn from the model, again and again."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..inference.gibbs import redraw
from ..inference.likelihood import complete
from ..tree.rooted import Rooted
from .rows import Rows

# A row gets several fillings of its holes if it repeats, or if rows are few.
_FILLINGS = 8
_FILLED_ROWS = 8192
# Independent draws free the cells that hold each other in place under Gibbs passes.
_EXACT_EVERY = 6
_CHEAP_BOND = 6


class Filler:
    """Complete versions of some rows. Rows with no holes pass through."""

    def __init__(self, rows: Rows) -> None:
        partial = rows.codes.min(1) < 0
        self.has_holes = bool(partial.any())
        if self.has_holes:
            fillings = np.ceil(rows.weights * max(1, _FILLED_ROWS // rows.total))
            copies = np.where(partial, fillings.clip(1, _FILLINGS), 1)
            rows = rows.repeated(copies.astype(int))
        self.rows = rows
        self._latest: np.ndarray | None = None
        self._draws = 0

    def draw(
        self, size: int | None, model: Callable[[], Rooted], rng: np.random.Generator
    ) -> Rows:
        """A batch of at most ``size`` complete rows."""
        rows = self.rows
        if not self.has_holes:
            return rows.batch(size, rng)
        rooted = model()
        if size is not None and len(rows) > 8 * size:
            rows = rows.batch(size, rng)
            return Rows(complete(rooted, rows.codes, rng, strict=False), rows.weights)
        cheap = max(step.shape[0] for step in rooted.steps) <= _CHEAP_BOND
        self._draws = 0 if cheap else (self._draws + 1) % _EXACT_EVERY
        if self._latest is None or not self._draws:
            self._latest = complete(rooted, rows.codes, rng, strict=False)
        else:
            self._latest = redraw(rooted, self._latest, rows.codes < 0, rng)
        return Rows(self._latest, rows.weights).batch(size, rng)
