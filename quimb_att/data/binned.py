"""Columns of quantities: a state is an interval, with a density inside it."""

import bisect
import datetime as dt
import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .cells import Cells, from_objects
from .column import Column, Plain, draw_members
from .errors import show
from .text import MONTHS, read_time

# The probability, within a state, of each stretch that is scored but never sampled.
_RESERVE = 1e-7

_YEAR_10000 = np.datetime64("10000-01-01", "us").view(np.int64)

_HELD = {
    None: "numbers",
    "date": "dates with no time zone",
    "datetime": "dates with no time zone",
    "utc": "times with a zone",
    "duration": "durations",
    "time": "times of day",
}


def to_steps(
    values: np.ndarray, step: int, clock: str | None, layout: str | None
) -> np.ndarray:
    """Return values as floats in units of ``step``, or of a month in that layout."""
    if layout == MONTHS:
        return values.astype(np.int64).view("M8[us]").astype("M8[M]").astype(float)
    x = values.astype(np.float64, copy=False)
    if step and clock is not None:
        return np.floor(x / step)
    return np.rint(x) if step else x


class Interval(NamedTuple):
    """The values of one state, from ``low`` to ``high``."""

    low: Any
    high: Any

    def __str__(self) -> str:
        return f"{_brief(self.low)} to {_brief(self.high)}"

    def __repr__(self) -> str:
        # The edge beside an atom at 0 or 1 is 1e-308 or 1.0000000000000002: round it.
        low, high = (
            float(f"{x:.12g}") * (abs(x) > 1e-300) if isinstance(x, float) else x
            for x in self
        )
        return f"Interval(low={low!r}, high={high!r})"


def _brief(value: object) -> str:
    return f"{value:.5g}" if isinstance(value, float) else str(value)


class _Pieces(NamedTuple):
    edges: np.ndarray
    states: np.ndarray
    shares: np.ndarray
    widths: np.ndarray
    log_density: np.ndarray


@dataclass(frozen=True)
class Binned(Column):
    """A column of numbers or times, cut into pieces of constant density.

    A state is a run of pieces. Past the last piece at each end lies a power-law
    tail with a negligible share, so that every value has a finite score.

    Attributes
    ----------
    edges : tuple of float
        Piece ``i`` is ``edges[i] <= x < edges[i + 1]``, in units of ``step``.
    weights : tuple of float
        The training rows in each piece. A piece with none is never sampled.
    states : tuple of int
        Each piece's state.
    atoms : tuple of int
        The pieces that are one exact value, and so have a probability, not a density.
    step : int
        The spacing of the values where they are whole, or 0 where they are real.
        A whole ``x`` stands for ``x - 1/2 .. x + 1/2`` so that densities sum to 1.
    clock : str, optional
        The kind of time, as in ``Cells``.
    layout : str, optional
        How times are written, where training had them as text.
    """

    edges: tuple[float, ...]
    weights: tuple[float, ...]
    states: tuple[int, ...]
    atoms: tuple[int, ...]
    step: int = 0
    clock: str | None = None
    layout: str | None = None

    @property
    def n_states(self) -> int:
        return self.states[-1] + 1

    @property
    def holds_numbers(self) -> bool:
        return self.clock is None

    @cached_property
    def _pieces(self) -> _Pieces:
        edges, states, weights = map(np.array, (self.edges, self.states, self.weights))
        shares = weights / np.bincount(states, weights)[states]
        reserved = np.bincount(np.r_[0, states[weights == 0], states[-1]]) * _RESERVE
        scored = np.where(weights > 0, shares * (1 - reserved[states]), _RESERVE)
        widths = np.diff(edges)
        widths[list(self.atoms)] = 1
        log_density = np.log(scored) - np.log(widths)
        widths[list(self.atoms)] = 1 if self.step else 0
        return _Pieces(edges, states, shares, widths, log_density)

    def _checked(self, cells: Cells) -> Cells:
        """Return the cells as this column's kind of value, or refuse them."""
        read = cells.as_numbers() if self.clock is None else cells.as_times()
        clocks = {read.clock, self.clock}
        if len(clocks) > 1 and clocks != {"date", "datetime"} and not read.holes.all():
            kind = _HELD.get(self.clock, self.clock)
            raise cells.error(
                ~read.holes, f"must be converted: this column holds {kind}"
            )
        return read

    def encode(self, cells: Cells, unseen: str) -> tuple[np.ndarray, np.ndarray]:
        x = to_steps(self._checked(cells).values, self.step, self.clock, self.layout)
        pieces = self._pieces
        piece = np.searchsorted(pieces.edges[1:-1], x, side="right")
        log_density = pieces.log_density[piece]
        low, high = self.edges[0], self.edges[-1]
        if (outside := (x < low) | (x >= high)).any():
            # The tail beyond a distance d holds scale / (scale + d) of the reserve.
            scale, half = max(high - low, 1.0), 0.5 * bool(self.step)
            far = scale + np.maximum(low - x[outside], x[outside] - high)
            tail = np.log(_RESERVE * scale) - np.log(far - half) - np.log(far + half)
            log_density[outside] = tail
        return pieces.states[piece], log_density

    def look_up(self, value: Plain, unseen: str) -> tuple[int, float] | None:
        if self.clock is None:
            if not isinstance(value, (int, float)) or not abs(value) < 2**53:
                return None
            x = round(value) if self.step else value
        elif self.clock in ("date", "datetime") and self.step and self.layout != MONTHS:
            time = read_time(value) if isinstance(value, str) else value
            if not isinstance(time, dt.date) or getattr(time, "tzinfo", None):
                return None
            x = math.floor(float(np.datetime64(time, "us").view(np.int64)) / self.step)
        else:
            return None
        piece = bisect.bisect(self.edges, x) - 1
        if not 0 <= piece < len(self.states):
            return None
        return self.states[piece], self._pieces.log_density[piece]

    def evidence(self, site: Hashable, value: Hashable) -> Cells:
        try:
            cells = self._checked(from_objects(site, [value]))
        except ValueError:
            kind, summary = self.describe()
            dated = self.clock in ("date", "datetime", "utc")
            example = "2024-01-31T12:00Z" if self.clock == "utc" else "2024-01-31"
            raise ValueError(
                f"Unknown value {show(value)} for site {site!r}, which is read as "
                f"{kind}: {summary}." + f" Write a date like {example}." * dated
            ) from None
        return cells._replace(layout=self.layout, exact=cells.values[0] % 1 == 0)

    def state(self, site: Hashable, value: Hashable) -> int:
        if isinstance(value, Interval) and value in self.labels():
            return self.labels().index(value)
        return int(self.encode(self.evidence(site, value), "score")[0][0])

    def _cells(self, x: np.ndarray, whole: bool = True) -> Cells:
        if self.clock is not None or (self.step and whole):
            x = np.floor(x + 0.5) if self.step else np.rint(x)
            x = x.astype(np.int64) * (self.step or 1)
            if not self.step:
                # As a float, datetime.max rounds up to a year that Python lacks.
                x[x == _YEAR_10000] -= 1
        if self.layout == MONTHS:
            x = x.view("M8[M]").astype("M8[us]").view(np.int64)
        return Cells.full(x, clock=self.clock, layout=self.layout)

    def draw(self, states: np.ndarray, rng: np.random.Generator) -> Cells:
        pieces = self._pieces
        piece = draw_members(states, pieces.states, pieces.shares, rng)
        offsets = rng.random(len(piece)) * pieces.widths[piece]
        # Rounding must not carry a draw into the next piece.
        last = pieces.edges[1:] - (
            0.5 if self.step else np.spacing(abs(pieces.edges[1:]))
        )
        last = np.maximum(last, pieces.edges[:-1])
        return self._cells(np.minimum(pieces.edges[piece] + offsets, last[piece]))

    def expect(self, posterior: np.ndarray, method: str, integer: bool) -> Cells:
        pieces, posterior = self._pieces, self.expand(posterior, 1)
        if method == "mean":
            centres = pieces.edges[:-1] + pieces.widths / 2
            means = posterior @ np.bincount(pieces.states, pieces.shares * centres)
            return self._cells(np.rint(means) if integer else means, integer)
        # The median: find its state, then the same quantile among that state's pieces.
        rows, running = np.arange(len(posterior)), posterior.cumsum(axis=1)
        state = (running >= running[:, -1:] / 2).argmax(axis=1)
        above = (running[rows, state] - running[:, -1] / 2) / posterior[rows, state]
        target = state + np.clip(1 - above, 1e-9, 1 - 1e-9)
        ends = pieces.shares.cumsum()
        piece = np.searchsorted(ends, target)
        inside = 1 - (ends[piece] - target) / pieces.shares[piece]
        return self._cells(pieces.edges[piece] + inside * pieces.widths[piece])

    def _between(self, first: np.ndarray, last: np.ndarray) -> list[Interval]:
        """Return the values from each of the pieces ``first`` to each of ``last``."""
        edges, widths = self._pieces.edges, self._pieces.widths
        ends = np.c_[edges[first], edges[last] + widths[last] - bool(self.step)]
        values = self._cells(ends.ravel()).to_numpy().tolist()
        if self.clock == "utc":
            values = [value.replace(tzinfo=dt.UTC) for value in values]
        return list(map(Interval, values[::2], values[1::2]))

    def labels(self) -> tuple[Hashable, ...]:
        pieces = self._pieces
        used = np.flatnonzero(pieces.shares)
        bounds = np.searchsorted(pieces.states[used], np.arange(self.n_states + 1))
        spans = self._between(used[bounds[:-1]], used[bounds[1:] - 1])
        return tuple(span.low if span.low == span.high else span for span in spans)

    def describe(self) -> tuple[str, str]:
        # Margins and gaps hold less than one training row.
        seen = np.flatnonzero(np.array(self.weights) >= 1)
        summary = f"about {self._between(seen[:1], seen[-1:])[0]}"
        if len(atoms := np.array(self.atoms)):
            exact = (_brief(span.low) for span in self._between(atoms, atoms))
            summary += "; own states for " + ", ".join(exact)
        kind = "integer" if self.step else "continuous"
        return {None: kind, "utc": "datetime"}.get(self.clock, str(self.clock)), summary
