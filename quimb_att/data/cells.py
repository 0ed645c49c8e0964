"""One column's values, whichever container they came from."""

import datetime as dt
import decimal
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import text
from .errors import INFINITE, CellTypeError, cell_error, show

CLOCKS = ("date", "datetime", "utc", "duration", "time")
"""The kinds of time that are held as microseconds.

``"utc"`` had a time zone, and ``"time"`` is a time of day. Beside these, pandas'
periods are held as their ordinals, under their type's name, such as ``"period[M]"``.
"""

# Larger numbers count as infinite, because their differences would overflow.
_LARGEST = 1e304


class Cells(NamedTuple):
    """One column's values.

    Attributes
    ----------
    site : hashable
        The column's name.
    values : ndarray, shape (rows,)
        Numbers, microseconds or positions in ``levels``. Zero in a hole.
    holes : ndarray of bool, shape (rows,)
        Which cells are missing.
    levels : tuple, optional
        The distinct labels, where the column does not hold numbers.
    clock : str, optional
        One of ``CLOCKS``, where the column holds times.
    declared : bool
        Whether the column's own type says that it is categorical.
    has_blanks : bool
        Whether some hole was blank text.
    layout : str, optional
        How the times are written, where the user has them as ISO 8601 text.
    exact : bool
        Whether they are labels or evidence, which a narrow type must not round.
    """

    site: Hashable
    values: np.ndarray
    holes: np.ndarray
    levels: tuple[Hashable, ...] | None = None
    clock: str | None = None
    declared: bool = False
    has_blanks: bool = False
    layout: str | None = None
    exact: bool = False

    @classmethod
    def full(cls, values: np.ndarray, **fields: Any) -> Cells:
        """Return cells with no holes and no name, as a model makes them."""
        return cls(None, values, np.zeros(len(values), bool), **fields)

    @classmethod
    def joined(cls, parts: Sequence[Cells]) -> Cells:
        """Return cells of one kind, end to end."""
        values = np.concatenate([part.values for part in parts])
        return parts[0]._replace(
            values=values, holes=np.concatenate([part.holes for part in parts])
        )

    @property
    def seen(self) -> np.ndarray:
        """The values of the cells that are not missing."""
        return self.values[~self.holes] if self.holes.any() else self.values

    @property
    def texts(self) -> list[str]:
        """The labels that are strings."""
        return [level for level in self.levels or () if isinstance(level, str)]

    @property
    def counts(self) -> np.ndarray:
        """The number of cells that hold each of ``levels``."""
        return np.bincount(self.seen, minlength=len(self.levels or ()))

    def taking(self, rows: np.ndarray) -> Cells:
        return self._replace(values=self.values[rows], holes=self.holes[rows])

    def filled_in(self) -> Cells:
        """Return the cells with each hole as the value that it hides, if any."""
        return (
            self
            if self.levels == ()
            else self._replace(holes=np.zeros_like(self.holes))
        )

    def error(self, bad: np.ndarray, cause: str) -> ValueError:
        """Return the error for the first observed cell that ``bad`` marks."""
        row = int(np.argmax(bad & ~self.holes))
        value = self.taking(np.array([row]))
        return cell_error(row, self.site, f"{show(value.to_numpy()[0])} {cause}")

    def factorized(self) -> Cells:
        """Return the cells as labels: positions among their distinct values."""
        if self.levels is not None:
            return self
        distinct, index = _factorize(self.values, self.holes)
        levels = Cells.full(distinct, clock=self.clock).to_numpy().tolist()
        return Cells(self.site, index, self.holes, tuple(levels))

    def parsed(self, read: Callable[[str], object]) -> Cells:
        """Return the cells with text replaced by what ``read`` makes of it, if any."""
        if self.levels is None:
            return self
        values: list[object] = [None] * len(self.levels)
        for i in np.flatnonzero(self.counts).tolist():
            level = self.levels[i]
            value = read(level) if isinstance(level, str) else None
            values[i] = level if value is None else value
        cells = from_levels(self.site, values, np.where(self.holes, -1, self.values))
        if cells.clock is not None and (texts := self.texts):
            return cells._replace(layout=text.time_layout(texts))
        integers = cells.values.dtype.kind == "i" and not (cells.levels or cells.clock)
        if integers and self.has_blanks and abs(cells.values).max() < 2**53:
            # pandas reads integers with an empty cell as floats too.
            return cells._replace(values=cells.values.astype(float))
        return cells

    def as_numbers(self) -> Cells:
        """Return the cells as numbers, or refuse the first that is not one."""
        cells = self.parsed(text.read_number)
        if cells.levels is None:
            return cells
        other = np.array([not isinstance(v, int | float) for v in cells.levels])
        if other.any():
            raise cells.error(
                other[cells.values],
                "is not a number, but this column holds numbers. Convert the column, "
                "or give the file's reader its missing-value marker and decimal sign",
            )
        # Only integers of more than 64 bits are left as labels.
        numbers = np.array(cells.levels, float)[cells.values]
        return from_numbers(self.site, numbers, self.holes)

    def as_times(self) -> Cells:
        """Return the cells with ISO 8601 text as times, or refuse any other label."""
        cells = self.parsed(text.read_time)
        if cells.levels is not None:
            other = np.array([not isinstance(v, dt.date) for v in cells.levels])
            raise cells.error(
                other[cells.values],
                "is not a date like 2024-01-31, but this column holds dates or times. "
                "Correct it, or read the file with parse_dates= and na_values=",
            )
        return cells

    def written(self) -> Cells:
        """Return times as text, if they have a layout."""
        if self.layout is None:
            return self
        times, index = np.unique(self.values, return_inverse=True)
        labels = tuple(text.write_times(times, self.layout))
        return Cells(self.site, index, self.holes, labels)

    def to_numpy(self) -> np.ndarray:
        """Return the values as users write them, with None in any hole."""
        if self.holes.all():
            return np.full(len(self.holes), None)
        values = self.values
        if self.levels is not None:
            values = np.fromiter(self.levels, object)[values]
        elif self.clock is not None:
            values = _to_times(values, self.clock)
        if self.holes.any():
            return np.where(self.holes, np.array(None), values.astype(object))
        return values


def _to_times(ticks: np.ndarray, clock: str) -> np.ndarray:
    if clock not in CLOCKS:
        import pandas as pd

        return pd.arrays.PeriodArray(ticks, pd.PeriodDtype(clock)).astype(object)
    times = ticks.view("m8[us]" if clock == "duration" else "M8[us]")
    if clock == "time":
        return np.array([time.time() for time in times.tolist()], object)
    return times.astype("M8[D]") if clock == "date" else times


def _in_microseconds(times: np.ndarray) -> np.ndarray:
    unit = times.dtype.char + "8[us]"
    # NumPy's own rounding turns the earliest nanosecond time, in 1677, into 2262.
    if times.dtype in ("M8[ns]", "m8[ns]"):
        return (times.view(np.int64) // 1000).view(unit)
    return times.astype(unit)


def _factorize(values: np.ndarray, holes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if values.dtype.kind in "biuf" and len(values) > 256:
        # Small whole numbers, the usual case, can be counted with no sort.
        low, high = values.min(), values.max()
        if int(low) > -256 and int(high) < 256:
            places = values.astype(np.intp)
            if values.dtype.kind != "f" or (places == values).all():
                places -= int(low)
                shown = np.bincount(places, minlength=1)
                if holes.any():
                    shown[-int(low)] -= holes.sum()
                distinct = (np.flatnonzero(shown) + int(low)).astype(values.dtype)
                return distinct, (np.cumsum(shown > 0) - 1).clip(0).take(places)
    distinct = np.unique(values[~holes])
    return distinct, np.where(holes, 0, np.searchsorted(distinct, values))


def is_missing(value: object) -> bool:
    """Whether one Python object stands for no value."""
    if isinstance(value, str):
        return not value[:1].isalnum() and not text.tidy(value)
    if value is None or value is np.ma.masked:
        return True
    if type(value).__name__ in ("NAType", "NaTType"):
        return True
    can_be_nan = float | np.floating | decimal.Decimal | np.datetime64 | np.timedelta64
    return isinstance(value, can_be_nan) and bool(value != value)


def as_label(value: object) -> Hashable:
    """Return the plain Python form of a label, or raise TypeError."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        return _in_microseconds(np.asarray(value)).item()
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, tuple):
        return tuple(map(as_label, value))
    if isinstance(value, decimal.Decimal):
        return float(value)
    pandas = sys.modules.get("pandas")
    if (
        isinstance(value, str | bytes | int | float | dt.date | dt.timedelta)
        or (isinstance(value, dt.time) and value.tzinfo is None)
        or (pandas is not None and isinstance(value, pandas.Interval | pandas.Period))
    ):
        return value
    kind = type(value).__name__
    raise TypeError(f"is a {kind}, where the argument must be a string, number or date")


def from_numbers(
    site: Hashable, values: np.ndarray, holes: np.ndarray | None = None
) -> Cells:
    """Read a column of booleans, numbers or NumPy times."""
    holes = np.zeros(len(values), bool) if holes is None else holes
    kind, clock = values.dtype.kind, None
    if kind in "mM":
        holes = holes | np.isnat(values)
        in_days = values.dtype == "M8[D]"
        clock = "duration" if kind == "m" else "date" if in_days else "datetime"
        values = _in_microseconds(values).view(np.int64)
    elif kind == "f":
        holes = holes | np.isnan(values)
        values = values.astype(np.float64, copy=False)
    if holes.any():
        values = np.where(holes, values.dtype.type(0), values)
    cells = Cells(site, values, holes, clock=clock)
    if kind == "f" and (infinite := abs(values) > _LARGEST).any():
        raise cells.error(infinite, INFINITE)
    return cells


def from_levels(
    site: Hashable, levels: Sequence[object], index: np.ndarray, declared: bool = False
) -> Cells:
    """Read a column given as positions in ``levels``, where -1 is a hole."""
    labels: list[Any] = []
    positions = np.full(len(levels) + 1, -1)
    for i, level in enumerate(levels):
        if not is_missing(level):
            positions[i] = len(labels)
            try:
                labels.append(level if type(level) is str else as_label(level))
            except TypeError as error:
                cause = f"{show(level)} {error}. Convert the column to text"
                row = int(np.argmax(index == i))
                raise cell_error(row, site, cause, CellTypeError) from None
    index = positions[index]
    holes = index < 0
    index[holes] = 0
    if not labels:
        return from_numbers(site, np.zeros(len(index)), holes)
    if not declared and not isinstance(labels[0], str):
        if all(isinstance(v, int | float) for v in labels):
            numbers = np.array(labels)
            if numbers.dtype != object:
                return from_numbers(site, numbers[index], holes)
        elif all(isinstance(v, dt.date) for v in labels):
            return _from_dates(site, labels, index, holes)
        elif all(isinstance(v, dt.timedelta) for v in labels):
            return from_numbers(site, np.array(labels, "m8[us]")[index], holes)
        elif all(isinstance(v, dt.time) for v in labels):
            times = [dt.datetime.combine(dt.date(1970, 1, 1), v) for v in labels]
            return _from_dates(site, times, index, holes)._replace(clock="time")
        elif (step := getattr(labels[0], "freqstr", None)) and all(
            getattr(v, "freqstr", None) == step for v in labels
        ):
            ordinals = np.array([period.ordinal for period in labels])[index]
            return Cells(site, ordinals * ~holes, holes, clock=f"period[{step}]")
    blanks = len(labels) < len(levels) and any(
        isinstance(v, str) and is_missing(v) for v in levels
    )
    return Cells(site, index, holes, tuple(labels), None, declared, blanks)


def _from_dates(
    site: Hashable, dates: list[Any], index: np.ndarray, holes: np.ndarray
) -> Cells:
    zoned = np.array([getattr(d, "tzinfo", None) is not None for d in dates])
    if zoned.any() and not zoned.all():
        cause = "has no time zone, but others here do. Give one to all or to none"
        texts = Cells(site, index, holes, tuple(map(str, dates)))
        raise texts.error(~zoned[index], cause)
    timed = any(isinstance(d, dt.datetime) for d in dates)
    if zoned.any():
        epoch = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
        times = np.datetime64(0, "us") + np.array([d - epoch for d in dates], "m8[us]")
    else:
        times = np.array(dates, "M8[us]" if timed else "M8[D]")
    cells = from_numbers(site, times[index], holes)
    return cells._replace(clock="utc") if zoned.any() else cells


def from_objects(site: Hashable, values: Sequence[object]) -> Cells:
    """Read a column of Python objects."""
    try:
        positions = {v: i for i, v in enumerate(dict.fromkeys(values))}
    except TypeError:
        # Something unhashable: from_levels will name its row.
        return from_levels(site, values, np.arange(len(values)))
    index = np.fromiter(map(positions.__getitem__, values), np.intp, len(values))
    return from_levels(site, list(positions), index)
