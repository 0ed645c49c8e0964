"""The wording of errors about data."""

import contextlib
import difflib
import heapq
import reprlib
from collections.abc import Collection, Hashable, Iterator
from typing import Any

import numpy as np

_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 70


class RowError(ValueError):
    """A fault in one row, which the message names as ``row {row}``."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = row


class CellTypeError(RowError, TypeError):
    """A cell holds a kind of object that no column can."""


@contextlib.contextmanager
def renumbered(numbers: range | np.ndarray) -> Iterator[None]:
    """Make an error about some of the data's rows give the data's own number."""
    try:
        yield
    except RowError as error:
        old, error.row = error.row, int(numbers[error.row])
        error.args = (str(error).replace(f"row {old}", f"row {error.row}", 1),)
        raise


def show(value: Any) -> str:
    """Return a value as it would be typed, shortened if long."""
    return _SHORT.repr(value.item() if isinstance(value, np.generic) else value)


def cell_error(row: int, site: Hashable, cause: str) -> RowError:
    """Return the error for one cell. Rows count from zero."""
    return RowError(f"Bad value in row {row}, column {site!r}: {cause}.", row)


def nearest(value: Any, known: Collection[Any]) -> str:
    """List the few of ``known`` that are most like ``value``."""
    numeric = int | float | np.integer | np.floating
    if isinstance(value, numeric) and all(isinstance(k, numeric) for k in known):
        best = heapq.nsmallest(3, known, key=lambda k: abs(k - float(value)))
    else:
        matcher = difflib.SequenceMatcher(b=str(value).casefold())

        def likeness(candidate: Any) -> float:
            matcher.set_seq1(str(candidate).casefold())
            return matcher.ratio()

        best = heapq.nlargest(3, known, key=likeness)
    return ", ".join(map(show, best))


def unknown_site(site: Any, sites: Collection[Hashable]) -> ValueError:
    """Return the error for a column that does not exist."""
    return ValueError(
        f"Unknown site (column) {show(site)}. The nearest are {nearest(site, sites)}."
    )


def unknown_value(value: Any, site: Hashable, known: Collection[Any]) -> ValueError:
    """Return the error for evidence that a column cannot hold."""
    return ValueError(
        f"Unknown value {show(value)} for site {site!r}. "
        f"The nearest are {nearest(value, known)}."
    )
