"""The step between a column's values, and values as counts of it."""

from typing import NamedTuple

import numpy as np

from .cells import CLOCKS, Cells
from .text import MONTHS

# A day, an hour, a minute, a second, a millisecond and a microsecond.
_TIME_STEPS = (86_400_000_000, 3_600_000_000, 60_000_000, 1_000_000, 1000, 1)
DAY = _TIME_STEPS[0]
_YEAR_10000 = np.datetime64("10000-01-01", "us").view(np.int64)
_MOST_DECIMALS = 10
# Fewer distinct values may share a factor by chance.
_FACTOR_VALUES = 12


def is_whole(values: np.ndarray) -> bool:
    """Whether the values are integers small enough to have halves between them."""
    return bool(((values == np.floor(values)) & (abs(values * 1.0) < 2**51)).all())


def _decimals(values: np.ndarray) -> int:
    """How many decimals the values were rounded to, or 0 if they were not."""
    with np.errstate(over="ignore"):
        single = (values.astype(np.float32) == values).all()
    # Past these counts of steps, any number is within rounding of a whole one.
    rounding, most = (2e-7, 2**19) if single else (1e-14, 2**37)
    for decimals in range(1, _MOST_DECIMALS + 1):
        if abs(values).max() >= most / 10**decimals:
            break
        scaled = values * 10**decimals
        if (abs(scaled - np.rint(scaled)) <= rounding * abs(scaled).clip(1)).all():
            return decimals if np.ptp(np.rint(scaled)) else 0
    return 0


class Scale(NamedTuple):
    """A value is a whole count of ``step / 10**decimals``, or with no step any number.

    Times are in microseconds, or in months where their ``layout`` says so.
    """

    step: int = 0
    clock: str | None = None
    layout: str | None = None
    decimals: int = 0

    @classmethod
    def of(cls, cells: Cells, stepped: bool) -> Scale:
        """The largest step that the cells keep. Times are always ``stepped``."""
        seen = cells.seen
        if cells.clock in CLOCKS and cells.layout != MONTHS:
            step = next(s for s in _TIME_STEPS if not (seen % s).any())
            return cls(step * is_whole(seen // step), cells.clock, cells.layout)
        if cells.clock is not None or not stepped:
            return cls(int(cells.clock is not None), cells.clock, cells.layout)
        values = np.unique(seen).astype(float)
        whole = is_whole(values)
        if not (decimals := 0 if whole else _decimals(values)) and not whole:
            return cls()
        counts = np.rint(values * 10**decimals).astype(np.int64)
        step = np.gcd.reduce(counts) if len(counts) >= _FACTOR_VALUES else 1
        return cls(int(step) or 1, decimals=decimals)

    @property
    def unit(self) -> float:
        return (self.step or 1) / 10**self.decimals

    def exactly(self, values: np.ndarray) -> np.ndarray:
        """The values in steps, with any fraction of one."""
        if self.layout == MONTHS:
            return values.astype(np.int64).view("M8[us]").astype("M8[M]").astype(float)
        with np.errstate(over="ignore"):
            return (values.astype(np.float64, copy=False) / self.unit).clip(
                -1e304, 1e304
            )

    def counted(self, values: np.ndarray) -> np.ndarray:
        """The values in whole steps: the nearest, or for a time the one it is in."""
        x = self.exactly(values)
        return x if not self.step else np.floor(x) if self.clock else np.rint(x)

    def around(self, low: float, high: float) -> tuple[float, float]:
        """The half-open stretch that holds every ``x`` from ``low`` to ``high``."""
        if self.step:
            return np.ceil(low) - 0.5, np.floor(high) + 0.5
        return low, np.nextafter(high, np.inf)

    def cells(self, x: np.ndarray, rounded: bool = True) -> Cells:
        """Undo `counted`. Times are always ``rounded`` to the step."""
        if self.clock is None and not (self.step and rounded):
            return Cells.full(x * self.unit)
        x = (np.floor(x + 0.5) if self.step else np.rint(x)).astype(np.int64)
        x *= self.step or 1
        if not self.step:
            # As a float, datetime.max rounds up to a year that Python lacks.
            x[x == _YEAR_10000] -= 1
        if self.layout == MONTHS:
            x = x.view("M8[M]").astype("M8[us]").view(np.int64)
        # A quotient is the float nearest to the decimal, which a product is not.
        x = x / 10**self.decimals if self.decimals else x
        return Cells.full(x, clock=self.clock, layout=self.layout)
