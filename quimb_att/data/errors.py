"""The wording of errors about data."""

import contextlib
import heapq
import re
import reprlib
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import partial
from typing import Any

import numpy as np

INFINITE = "is infinite. Write NaN for a missing value"
NOT_A_HOLE = "A missing value is NaN, None or a mask, never a number"

_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 70
# Past this many faulty columns, an error gives only their names.
_MOST_EXPLAINED = 20
# A line's row number. It comes before any quoted name or label of the user's.
_ROW = re.compile(r"""^([^'"\n]*?\brow )(\d+)""", re.MULTILINE)


class RowError(ValueError):
    """Faults in rows, one a line, each named as ``row {n}``. ``row`` is the first."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = row


class CellTypeError(RowError, TypeError):
    """A cell holds a kind of object that no column can."""


class Faults(dict[Hashable, ValueError]):
    """Gathers the error of each column, so that one error can name them all."""

    @contextlib.contextmanager
    def of(self, site: Hashable) -> Iterator[None]:
        """Keep a ValueError of this column for :meth:`refuse`, and go on."""
        try:
            yield
        except ValueError as error:
            self.setdefault(site, error)

    def refuse(self) -> None:
        """Raise the errors as one, if there are any."""
        errors = list(self.values())
        if len(errors) == 1:
            raise errors[0]
        if errors:
            lines = [f"{len(errors)} columns have faults:", *errors[:_MOST_EXPLAINED]]
            if rest := list(self)[_MOST_EXPLAINED:]:
                lines.append(f"So do the columns {rest}.")
            rows = [error.row for error in errors if isinstance(error, RowError)]
            raise RowError("\n- ".join(map(str, lines)), min(rows, default=0))


@contextlib.contextmanager
def renumbered(numbers: range | np.ndarray) -> Iterator[None]:
    """Make an error about some of the data's rows give the data's own numbers."""
    try:
        yield
    except RowError as error:
        error.row = int(numbers[error.row])
        error.args = (_ROW.sub(lambda m: f"{m[1]}{numbers[int(m[2])]}", str(error)),)
        raise


def show(value: object) -> str:
    """Return a value as it would be typed, shortened if long."""
    return _SHORT.repr(value.item() if isinstance(value, np.generic) else value)


def cell_error(
    row: int, site: Hashable, cause: str, kind: type[RowError] = RowError
) -> RowError:
    """Return the error for one cell. Rows count from zero."""
    return kind(f"Bad value in row {row}, column {site!r}: {cause}.", row)


def index_faults(
    values: np.ndarray,
    bad: np.ndarray,
    sites: Sequence[Hashable],
    expected: Callable[[int, float], str],
) -> Faults:
    """Return an error for the first ``bad`` number of each column of indices.

    ``expected(position, value)`` says what the column takes instead.
    """
    faults = Faults()
    for i in np.flatnonzero(bad.any(axis=0)).tolist() if bad.any() else ():
        row = int(bad[:, i].argmax())
        value = values[row, i].item()
        fault = "not an integer" if value % 1 else "out of range"
        cause = INFINITE if np.isinf(value) else f"is {fault}; {expected(i, value)}"
        faults[sites[i]] = cell_error(row, sites[i], f"{show(value)} {cause}")
    return faults


def nearest(value: object, known: Collection[Any]) -> str:
    """List the few of ``known`` that are most like ``value``."""
    numeric = int | float | np.integer | np.floating
    if isinstance(value, numeric) and all(isinstance(k, numeric) for k in known):
        best = heapq.nsmallest(3, known, key=lambda k: abs(k - float(value)))
    else:
        like = partial(SequenceMatcher, b=str(value).casefold())
        best = heapq.nlargest(3, known, key=lambda k: like(a=str(k).casefold()).ratio())
    return ", ".join(map(show, best))


def unknown_site(site: object, sites: Collection[Hashable]) -> ValueError:
    """Return the error for a column that does not exist."""
    return ValueError(
        f"Unknown site (column) {show(site)}. The nearest are {nearest(site, sites)}."
    )


def unknown_value(value: object, site: Hashable, known: Collection[Any]) -> ValueError:
    """Return the error for evidence that a column cannot hold."""
    return ValueError(
        f"Unknown value {show(value)} for site {site!r}. "
        f"The nearest are {nearest(value, known)}."
    )
