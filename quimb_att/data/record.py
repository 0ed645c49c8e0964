"""One row as a dictionary."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .arrays import Matrix
from .cells import Cells
from .names import match_names


class Record(Matrix):
    """A dictionary from names to values, as a matrix of one row in a model's order."""

    def __init__(
        self,
        row: Mapping[Any, Any],
        sites: Sequence[Hashable],
        ignored: Iterable[Hashable],
    ) -> None:
        names = list(row)
        order, _ = match_names(names, sites, ignored, partial=True)
        self._row = row
        self._names = [
            names[at] if at >= 0 else site
            for at, site in zip(order, sites, strict=True)
        ]
        cells = np.empty((1, len(sites)), object)
        for position, name in enumerate(self._names):
            cells[0, position] = value = row.get(name)
            if isinstance(value, list | set | slice) or len(
                getattr(value, "shape", ())
            ):
                raise TypeError(
                    f"A dictionary is one row, but it has several values for {name!r}. "
                    "Put many rows in a data frame, and sets or ranges in given=."
                )
        super().__init__(cells, sites)
        self.absent = {position for position, at in enumerate(order) if at < 0}

    def filled(self, patches: Iterable[tuple[Any, Cells]]) -> dict[Any, Any]:
        """Return a new dictionary, with each ``((rows, position), cells)`` set."""
        row = dict.fromkeys([*self._row, *self._names]) | dict(self._row)
        return row | {
            self._names[i]: new.to_numpy().tolist()[0] for (_, i), new in patches
        }
