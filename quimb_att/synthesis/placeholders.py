"""Columns of ids and free text, whose real values never reach the model."""

from dataclasses import dataclass

import numpy as np

from ..data.cells import Cells
from ..data.column_choice import check_values, interpreted
from ..data.diagnostics import IdError, is_named_id
from ..data.dtypes import CATEGORIES, Dtype
from ..io.parameters import PARTS

# A column that is named as an id is one if it has a value for every so many cells.
_ROWS_AN_ID = 20
# Text is free if this share of its cells occur once, and it has so many words a cell or
# holds addresses. Shorter labels need so many cells, all different.
_FREE_SHARE, _FREE_WORDS, _LEAST_CELLS = 0.2, 3, 5
# Room is left for so many new ids, below where floats stop counting one by one.
_MOST_IDS, _COUNTABLE = 2**32, 2**52


def holds_ids(raw: Cells) -> bool:
    """Whether a column's values name a row or a person, rather than describe it."""
    cells = interpreted(raw)
    counts = np.unique(cells.seen, return_counts=True)[1]
    if cells.clock is not None or len(counts) < _LEAST_CELLS:
        return False
    if is_named_id(cells.site) and len(counts) * _ROWS_AN_ID > counts.sum():
        return True
    try:
        check_values(cells)
    except ValueError as error:
        return isinstance(error, IdError)
    once = (
        [str(cells.levels[i]) for i in np.flatnonzero(cells.counts == 1)]
        if cells.levels
        else []
    )
    wordy = sum(len(text.split()) >= _FREE_WORDS or "@" in text for text in once)
    return bool(len(once) == counts.sum() or wordy > _FREE_SHARE * counts.sum())


@dataclass(frozen=True)
class Placeholders:
    """Whole numbers from ``first``, or as text after a ``prefix``. None is a real id.

    ``holes`` is the model's extra column that says where there is none.
    """

    first: int
    prefix: str | None
    dtype: Dtype
    holes: str | None = None

    @classmethod
    def fit(cls, cells: Cells, dtype: Dtype) -> Placeholders:
        if cells.levels is None and cells.clock is None:
            for first in int(cells.values.max()) + 1, 1:
                taken = (cells.seen >= first) & (cells.seen < first + _MOST_IDS)
                if abs(first) < _COUNTABLE and not taken.any():
                    return cls(first, None, dtype)
        prefix = f"{cells.site}-"
        while any(text.startswith(prefix) for text in cells.texts):
            prefix = f"new-{prefix}"
        # A categorical type lists the real values.
        if dtype.name in CATEGORIES or cells.levels is None:
            dtype = Dtype("Object", (), dtype.pandas and "object")
        return cls(1, prefix, dtype)

    def cells(self, start: int, holes: np.ndarray) -> Cells:
        """Those from the ``start``-th on."""
        numbers = np.arange(len(holes)) + (self.first + start)
        if self.prefix is None:
            return Cells(None, numbers, holes, exact=True)
        texts = tuple(f"{self.prefix}{number}" for number in numbers.tolist())
        return Cells(None, np.arange(len(holes)), holes, texts, exact=True)


PARTS["Placeholders"] = Placeholders
