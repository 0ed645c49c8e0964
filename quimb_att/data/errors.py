"""The wording of errors about data."""

import contextlib
import difflib
import heapq
import reprlib
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

INFINITE = "is infinite. Write NaN for a missing value"
NOT_A_HOLE = "A missing value is NaN, None or a mask, never a number"

_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 70
# Past this many faulty columns, an error gives only their names.
_MOST_EXPLAINED = 20


class RowError(ValueError):
    """A fault in one row, which the message names as ``row {row}``."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = row


class CellError(RowError):
    """A fault in one cell."""

    site: Hashable = None


class CellTypeError(CellError, TypeError):
    """A cell holds a kind of object that no column can."""


class ColumnErrors(RowError):
    """The faults of several columns, by site. ``row`` is the first with a fault."""

    def __init__(self, errors: dict[Hashable, ValueError]) -> None:
        rows = [error.row for error in errors.values() if isinstance(error, RowError)]
        self.args, self.errors, self.row = (errors,), errors, min(rows, default=0)

    def __str__(self) -> str:
        lines = [str(error) for error in self.errors.values()][:_MOST_EXPLAINED]
        if rest := list(self.errors)[_MOST_EXPLAINED:]:
            lines.append(f"So do the columns {rest}.")
        return "\n- ".join([f"{len(self.errors)} columns have faults:", *lines])


class Faults(dict[Hashable, ValueError]):
    """Gathers the error of each column, so that one error can name them all."""

    @contextlib.contextmanager
    def of(self, site: Hashable) -> Iterator[None]:
        """Keep a ValueError of this column for :meth:`refuse`, and go on."""
        try:
            yield
        except ColumnErrors as several:
            self.update(several.errors)
        except ValueError as error:
            self.setdefault(error.site if isinstance(error, CellError) else site, error)

    def refuse(self) -> None:
        """Raise the errors as one, if there are any."""
        if self:
            raise ColumnErrors(self) if len(self) > 1 else next(iter(self.values()))


@contextlib.contextmanager
def renumbered(numbers: range | np.ndarray) -> Iterator[None]:
    """Make an error about some of the data's rows give the data's own numbers."""
    try:
        yield
    except RowError as error:
        row = int(numbers[error.row])
        for part in (
            error.errors.values() if isinstance(error, ColumnErrors) else [error]
        ):
            if isinstance(part, RowError):
                old, part.row = part.row, int(numbers[part.row])
                part.args = (str(part).replace(f"row {old}", f"row {part.row}", 1),)
        error.row = row
        raise


def show(value: object) -> str:
    """Return a value as it would be typed, shortened if long."""
    return _SHORT.repr(value.item() if isinstance(value, np.generic) else value)


def cell_error(
    row: int, site: Hashable, cause: str, kind: type[CellError] = CellError
) -> CellError:
    """Return the error for one cell. Rows count from zero."""
    error = kind(f"Bad value in row {row}, column {site!r}: {cause}.", row)
    error.site = site
    return error


def refuse_cells(
    values: np.ndarray,
    bad: np.ndarray,
    sites: Sequence[Hashable],
    expected: Callable[[int, float], str],
) -> None:
    """Refuse the first ``bad`` number of each column of indices.

    ``expected(position, value)`` says what the column takes instead.
    """
    faults = Faults()
    for i in np.flatnonzero(bad.any(axis=0)).tolist():
        row = int(bad[:, i].argmax())
        value = values[row, i].item()
        fault = "not an integer" if value % 1 else "out of range"
        cause = INFINITE if np.isinf(value) else f"is {fault}; {expected(i, value)}"
        faults[sites[i]] = cell_error(row, sites[i], f"{show(value)} {cause}")
    faults.refuse()


def nearest(value: object, known: Collection[Any]) -> str:
    """List the few of ``known`` that are most like ``value``."""
    numeric = int | float | np.integer | np.floating
    if isinstance(value, numeric) and all(isinstance(k, numeric) for k in known):
        best = heapq.nsmallest(3, known, key=lambda k: abs(k - float(value)))
    else:
        matcher = difflib.SequenceMatcher(b=str(value).casefold())

        def likeness(candidate: object) -> float:
            matcher.set_seq1(str(candidate).casefold())
            return matcher.ratio()

        best = heapq.nlargest(3, known, key=likeness)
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
