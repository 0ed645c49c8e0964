"""A file that holds the best model so far, across runs of one script."""

import contextlib
import functools
import math
from typing import Protocol

import numpy as np

from ..data import Schema
from ..inference.forest import Forest
from ..io import PathLike, load
from ..io.archive import checked_target
from .task import Task

# Enough to rank two models that differ by more than a sweep gains.
_COMPARED_ROWS = 4096


class Saveable(Protocol):
    @property
    def schema(self) -> Schema: ...

    def _forest(self) -> Forest: ...

    def save(self, path: PathLike) -> None: ...


class Checkpoint:
    """Saves a model as it trains. With no ``path``, it does nothing.

    A script that was killed may be run again from its start. So until a run ends, a
    model that the file already holds is replaced only by a better one.
    """

    def __init__(self, path: PathLike | None, task: Task) -> None:
        self.path, self._task, self._surpassed = path, task, False
        if path is not None:
            checked_target(path)

    def _nll(self, model: Saveable) -> float:
        task = self._task
        rows = (task.valid or task.rows).batch(_COMPARED_ROWS, np.random.default_rng(0))
        forest = model._forest().through(task.sites.measurements)
        return -rows.mean(forest.code_log_prob(rows.codes))

    @functools.cached_property
    def _earlier(self) -> tuple[Schema | None, float]:
        """The schema and the score of the model that was in the file."""
        with contextlib.suppress(OSError, ValueError, AttributeError):
            model = load(self.path or "")
            if model.schema.sizes == self._task.sites.n_codes:
                return model.schema, self._nll(model)
        return None, math.inf

    def save(self, model: Saveable, finished: bool = False) -> None:
        """Write ``model``, if it is ``finished`` or no worse than what was there."""
        if self.path is None:
            return
        if not (finished or self._surpassed):
            schema, nll = self._earlier
            if schema == model.schema and not self._nll(model) <= nll:
                return
        self._surpassed = True
        model.save(self.path)
