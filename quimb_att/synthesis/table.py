"""A table as one float for each cell, on which rules are found, kept and checked."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from ..data import Schema
from ..data.cells import Cells
from ..data.column import Column


@dataclass(frozen=True, eq=False)
class Table:
    """``values`` is ``(columns, rows)``, as `Column.numbers` gives them."""

    schema: Schema
    values: np.ndarray

    @classmethod
    def of(cls, schema: Schema, cells: Sequence[Cells]) -> Table:
        pairs = zip(schema.columns, cells, strict=True)
        return cls(schema, np.array([column.numbers(own) for column, own in pairs]))

    def __len__(self) -> int:
        return self.values.shape[1]

    def __getitem__(self, site: Hashable) -> np.ndarray:
        return self.values[self.schema.position(site)]

    def column(self, site: Hashable) -> Column:
        return self.schema.columns[self.schema.position(site)]

    def taking(self, rows: np.ndarray) -> Table:
        return Table(self.schema, self.values[:, rows])

    def sample(self, most: int) -> Table:
        """At most so many of the rows. They are the same on every call."""
        return self.taking(np.random.default_rng(0).permutation(len(self))[:most])


def spread(values: np.ndarray) -> float:
    """The standard deviation, without holes, and with the outermost 1% drawn in."""
    if not len(values := values[~np.isnan(values)]):
        return 0.0
    values = values - np.median(values)
    values = values.clip(*np.quantile(values, [0.005, 0.995]))
    size = float(abs(values).max())
    return size and size * float((values / size).std())
