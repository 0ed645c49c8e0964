"""One column's values, whichever container they came from."""

import datetime as dt
import decimal
import sys
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .errors import CellTypeError, cell_error, show

CLOCKS = ("date", "datetime", "utc", "duration")
"""The kinds of time, all held as microseconds. ``"utc"`` had a time zone."""

# Differences of larger numbers overflow.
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
    """

    site: Hashable
    values: np.ndarray
    holes: np.ndarray
    levels: tuple[Any, ...] | None = None
    clock: str | None = None
    declared: bool = False

    @property
    def seen(self) -> np.ndarray:
        """The values of the cells that are not missing."""
        return self.values[~self.holes] if self.holes.any() else self.values

    def error(self, bad: np.ndarray, cause: str) -> ValueError:
        """Return the error for the first observed cell that ``bad`` marks."""
        row = int(np.argmax(bad & ~self.holes))
        value = self._replace(values=self.values[[row]], holes=self.holes[[row]])
        return cell_error(row, self.site, f"{show(value.to_numpy()[0])} {cause}")

    def factorize(self) -> tuple[tuple[Any, ...], np.ndarray]:
        """Return the distinct values, and each cell's position among them."""
        if self.levels is not None:
            return self.levels, self.values
        distinct, index = _factorize(self.values, self.holes)
        levels = self._replace(values=distinct, holes=np.zeros(len(distinct), bool))
        return tuple(levels.to_numpy().tolist()), index

    def numbers(self) -> np.ndarray:
        """Return the values as numbers, or refuse the first that is not one."""
        if self.levels is None or self.holes.all():
            return self.values
        other = np.array([not isinstance(v, int | float) for v in self.levels])
        if not (other[self.values] & ~self.holes).any():
            numbers = [0 if o else v for o, v in zip(other, self.levels, strict=True)]
            return np.array(numbers)[self.values] * ~self.holes
        # A marker such as "?" is why the rest was read as text, so name it first.
        words = np.array([not is_number(v) for v in self.levels])[self.values]
        raise self.error(
            words if (words & ~self.holes).any() else other[self.values],
            "is not a number, but this column holds numbers. Convert the column, or "
            "give the file's reader its missing-value marker and decimal sign",
        )

    def to_numpy(self) -> np.ndarray:
        """Return the values as users write them, with None in any hole."""
        if self.holes.all():
            return np.full(len(self.holes), None)
        values = self.values
        if self.levels is not None:
            values = np.fromiter(self.levels, object)[values]
        elif self.clock is not None:
            ticks = np.rint(values) if values.dtype.kind == "f" else values
            kind = "m8[us]" if self.clock == "duration" else "M8[us]"
            values = ticks.astype(np.int64).view(kind)
            values = values.astype("M8[D]") if self.clock == "date" else values
        if self.holes.any():
            return np.where(self.holes, np.array(None), values.astype(object))
        return values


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


def is_number(value: Any) -> bool:
    """Whether ``value`` is a finite number, or text that spells one plainly."""
    try:
        return bool(np.isfinite(float(value))) and "_" not in str(value)
    except (TypeError, ValueError, OverflowError):
        return False


def is_missing(value: Any) -> bool:
    """Whether one Python object stands for no value."""
    if isinstance(value, str):
        return not value.strip()
    if value is None or value is np.ma.masked:
        return True
    if type(value).__name__ in ("NAType", "NaTType"):
        return True
    can_be_nan = float | np.floating | decimal.Decimal | np.datetime64 | np.timedelta64
    return isinstance(value, can_be_nan) and bool(value != value)


def as_label(value: Any) -> Any:
    """Return the plain Python form of a label, or raise TypeError."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        return value.astype(value.dtype.char + "8[us]").item()
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, tuple):
        return tuple(map(as_label, value))
    if isinstance(value, decimal.Decimal):
        return float(value)
    pandas = sys.modules.get("pandas")
    if isinstance(value, str | int | float | dt.date | dt.timedelta) or (
        pandas is not None and isinstance(value, pandas.Interval)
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
        values = values.astype(kind + "8[us]").view(np.int64)
    elif kind == "f":
        holes = holes | np.isnan(values)
        values = values.astype(np.float64, copy=False)
    if holes.any():
        values = np.where(holes, values.dtype.type(0), values)
    cells = Cells(site, values, holes, clock=clock)
    if kind == "f" and (infinite := abs(values) > _LARGEST).any():
        raise cells.error(infinite, "is infinite. Write NaN for a missing value")
    return cells


def from_levels(
    site: Hashable, levels: Sequence[Any], index: np.ndarray, declared: bool = False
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
                fault = cell_error(int(np.argmax(index == i)), site, cause)
                raise CellTypeError(str(fault), fault.row) from None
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
    return Cells(site, index, holes, tuple(labels), declared=declared)


def _from_dates(
    site: Hashable, dates: list[Any], index: np.ndarray, holes: np.ndarray
) -> Cells:
    zoned = [getattr(d, "tzinfo", None) is not None for d in dates]
    naive = [
        d.astimezone(dt.UTC).replace(tzinfo=None) if has_zone else d
        for d, has_zone in zip(dates, zoned, strict=True)
    ]
    timed = any(isinstance(d, dt.datetime) for d in dates)
    times = np.array(naive, "M8[us]" if timed else "M8[D]")
    cells = from_numbers(site, times[index], holes)
    return cells._replace(clock="utc") if any(zoned) else cells


def from_objects(site: Hashable, values: Sequence[Any]) -> Cells:
    """Read a column of Python objects."""
    try:
        positions = {v: i for i, v in enumerate(dict.fromkeys(values))}
    except TypeError:
        # Something unhashable: from_levels will name its row.
        return from_levels(site, values, np.arange(len(values)))
    index = np.fromiter(map(positions.__getitem__, values), np.intp, len(values))
    return from_levels(site, list(positions), index)
