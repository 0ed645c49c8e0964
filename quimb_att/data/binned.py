"""Columns of quantities: a state is an interval, with a density inside it."""

import bisect
import datetime as dt
import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .basis import Basis
from .cells import Cells, from_objects
from .column import FAR, Column, Event, Plain
from .errors import show
from .parts import Parts
from .steps import Scale
from .stretches import Stretches, of_range, of_value
from .text import MONTHS, read_time

# The probability, within a state, of each stretch that is scored but never sampled.
_RESERVE = 1e-7

_DAY = 86_400_000_000

_HELD = {
    None: "numbers",
    "date": "dates with no time zone",
    "datetime": "dates with no time zone",
    "utc": "times with a zone",
    "duration": "durations",
    "time": "times of day",
}


class Interval(NamedTuple):
    """The values of one bin, from ``low`` to ``high``."""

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
    step, clock, layout, decimals
        As in ``Scale``. A whole ``x`` stands for ``x - 1/2 .. x + 1/2``.
    bounds : tuple of float
        The least and the greatest ``x`` of training, between which samples stay.
    repeats : tuple of float
        Real values that are sampled in place of the piece that holds them.
    blocks, groups, dim
        Those of the ``Basis``, if the column is smooth.
    allowed : Stretches, optional
        Under evidence, where ``x`` may lie.
    """

    edges: tuple[float, ...]
    weights: tuple[float, ...]
    states: tuple[int, ...]
    atoms: tuple[int, ...]
    step: int = 0
    clock: str | None = None
    layout: str | None = None
    decimals: int = 0
    bounds: tuple[float, ...] = ()
    repeats: tuple[float, ...] = ()
    blocks: tuple[int, ...] = ()
    groups: tuple[int, ...] = ()
    dim: int = 0
    allowed: Stretches | None = None

    @property
    def n_states(self) -> int:
        return self.states[-1] + 1

    @property
    def holds_numbers(self) -> bool:
        return self.clock is None

    @property
    def is_quantity(self) -> bool:
        return True

    @property
    def holds_times(self) -> bool:
        return self.clock is not None

    @property
    def measure(self) -> str:
        return {None: "number", "date": "datetime"}.get(self.clock, str(self.clock))

    def numbers(self, cells: Cells) -> np.ndarray:
        return np.where(cells.holes, np.nan, self._checked(cells).values)

    def from_numbers(self, numbers: np.ndarray) -> Cells:
        x = self.scale.exactly(np.nan_to_num(numbers))
        return self.scale.cells(x)._replace(holes=np.isnan(numbers))

    @cached_property
    def scale(self) -> Scale:
        return Scale(self.step, self.clock, self.layout, self.decimals)

    @cached_property
    def bins(self) -> np.ndarray | None:
        return np.array(self.groups) if self.dim else None

    @cached_property
    def basis(self) -> Basis | None:
        if self.bins is None:
            return None
        masses = np.bincount(self.states, self.weights)
        return Basis(masses / masses.sum(), np.array(self.blocks), self.bins, self.dim)

    @cached_property
    def _edges(self) -> np.ndarray:
        return np.array(self.edges)

    @cached_property
    def _scored(self) -> Parts:
        """The pieces, each with its probability in its state."""
        states, weights = np.array(self.states), np.array(self.weights)
        shares = weights / np.bincount(states, weights)[states]
        reserved = np.bincount(np.r_[0, states[weights == 0], states[-1]]) * _RESERVE
        shares = np.where(weights > 0, shares * (1 - reserved[states]), _RESERVE)
        starts, widths = self._edges[:-1].copy(), np.diff(self._edges)
        repeats = np.searchsorted(self._edges, self.repeats, side="right") - 1
        starts[repeats], widths[repeats] = self.repeats, 0
        widths[list(self.atoms)] = bool(self.step)
        return Parts(starts, widths, states, shares)

    @cached_property
    def _log_density(self) -> np.ndarray:
        """Decimals have a density, as they only round a real value. Counts do not."""
        widths = np.diff(self._edges) * (self.scale.unit if self.decimals else 1)
        widths[list(self.atoms)] = 1
        return np.log(self._scored.weights) - np.log(widths)

    @cached_property
    def _range(self) -> tuple[float, float]:
        """About the least and the greatest ``x`` that training showed."""
        if self.bounds:
            return self.bounds[0], self.bounds[1]
        # Margins and gaps hold less than one training row.
        seen = self._scored.taking(np.array(self.weights) >= 1)
        half = bool(self.step) / 2
        return seen.starts[0] + half, seen.starts[-1] + seen.widths[-1] - half

    @cached_property
    def _left(self) -> Parts:
        """The pieces, or under evidence what is left of them."""
        allowed = self.allowed
        return self._scored if allowed is None else allowed.cut(self._scored, self._at)

    @cached_property
    def _sampled(self) -> Parts:
        """The parts that training showed, or for a state that has none, all its own."""
        parts = self._left
        shown = parts.taking(np.array(self.weights)[self._piece(parts.starts)] > 0)
        if self.bounds:
            shown = shown.between(*self.scale.around(*self.bounds))
        return Parts.joined([shown, parts.taking(~np.isin(parts.states, shown.states))])

    def _piece(self, x: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._edges[1:-1], x, side="right")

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

    @property
    def _skips(self) -> bool:
        """Whether the values are whole, and the step leaves some of those out."""
        return self.step > 1 and not self.decimals and self.clock is None

    def _at(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The state of each ``x``, and the log of its density in that state."""
        piece = self._piece(x)
        states, log_density = self._scored.states[piece], self._log_density[piece]
        low, high = self.edges[0], self.edges[-1]
        if (outside := (x < low) | (x >= high)).any():
            # The tail beyond a distance d holds scale / (scale + d) of the reserve.
            scale, half = max(high - low, 1.0), 0.5 * bool(self.step)
            far = scale + np.maximum(low - x[outside], x[outside] - high)
            tail = np.log(_RESERVE * scale) - np.log(far - half) - np.log(far + half)
            log_density[outside] = tail - np.log(self.scale.unit) * bool(self.decimals)
        return states, log_density

    def encode(self, cells: Cells, unseen: str) -> tuple[np.ndarray, np.ndarray]:
        values = self._checked(cells).values
        states, log_density = self._at(x := self.scale.counted(values))
        if self._skips:
            off = np.rint(values) != x * self.step
            log_density += np.log([1 - _RESERVE, _RESERVE / (self.step - 1)])[off * 1]
        if self.allowed is not None:
            log_density -= np.log(self._left.totals(self.size).clip(1e-300))[states]
            log_density[~self.allowed.hold(x)] = -np.inf
        return states, log_density

    def look_up(self, value: Plain, unseen: str) -> tuple[int, float] | None:
        if self._skips or self.allowed is not None:
            return None
        if self.clock is None:
            if not isinstance(value, (int, float)) or not abs(value) < 2**53:
                return None
            x = round(value / self.scale.unit) if self.step else value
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
        return self.states[piece], self._log_density[piece]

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
        return int(self.encode(self.evidence(site, value), "score")[0][0])

    def _stretches(self, site: Hashable, event: Event) -> Stretches:
        def read(value: Any) -> np.ndarray:
            return self.evidence(site, value).values

        spans = [of_range(self.scale, read, site, *ends) for ends in event.ranges]
        for value in event.values:
            if not isinstance(value, Interval):
                spans.append(of_value(self.scale, read, value))
            elif value in (labels := self.labels()):
                own = np.flatnonzero(self._piece_bins == labels.index(value))
                spans.append((self.edges[own[0]], self.edges[own[-1] + 1]))
            else:
                spans.append(of_range(self.scale, read, site, *value))
        return Stretches.of(self.scale, spans)

    def within(self, site: Hashable, event: Event) -> tuple[np.ndarray, Column]:
        given = replace(self, allowed=self._stretches(site, event))
        # The tails past the pieces are left out of both.
        totals = self._scored.totals(self.size)
        mask = given._left.totals(self.size) / (totals + (totals == 0))
        mask[self.n_states :] = mask[0]
        return mask, given if mask.any() else self

    @cached_property
    def _near(self) -> tuple[float, float]:
        low, high = self._range
        reach = FAR * (high - low) + bool(self.step)
        return low - reach, high + reach

    def far(self, cells: Cells) -> np.ndarray:
        x = self.scale.counted(self._checked(cells).values)
        return ((x < self._near[0]) | (x > self._near[1])) & ~cells.holes

    def is_period(self, value: object) -> bool:
        dated = self.clock in ("date", "datetime") and self.layout != MONTHS
        if not (dated and isinstance(value, str) and type(read_time(value)) is dt.date):
            return False
        return len(value.strip()) == len(MONTHS) or self.step < _DAY

    def refuse_far(self, site: Hashable, event: Event) -> None:
        if self._stretches(site, event).miss(*self._near):
            raise ValueError(
                f"The evidence for site {site!r} lies far outside the training range, "
                f"{self._intervals(np.array(self._range))[0]}, so the model cannot say "
                "what follows from it."
            )

    def draw(self, states: np.ndarray, rng: np.random.Generator) -> Cells:
        return self.scale.cells(self._sampled.draw(states, rng))

    def options(self, count: int) -> Cells:
        starts, widths = self._sampled[:2]
        if not self.step:
            return self.scale.cells(np.unique(starts + widths / 2))
        # The values of one part are equally likely.
        firsts = np.ceil(starts)
        sizes = (np.ceil(starts + widths) - firsts).clip(0, count).astype(int)
        offsets = np.arange(sizes.sum()) - np.repeat(sizes.cumsum() - sizes, sizes)
        return self.scale.cells(np.repeat(firsts, sizes) + offsets)

    def expect(self, posterior: np.ndarray, method: str, integer: bool) -> Cells:
        posterior = posterior.sum(1, keepdims=True) if self.n_states == 1 else posterior
        if method != "mean":
            return self.quantile(posterior, 0.5)
        cells = self.scale.cells(self._sampled.means(posterior), rounded=False)
        if integer and self.clock is None:
            return cells._replace(values=np.rint(cells.values))
        return cells

    def quantile(self, posterior: np.ndarray, share: float) -> Cells:
        return self.scale.cells(self._sampled.quantiles(posterior, share))

    def _intervals(self, ends: np.ndarray) -> list[Interval]:
        """Return the values from each even one of these ``x`` to the next."""
        values = self.scale.cells(ends).to_numpy().tolist()
        if self.clock == "utc":
            values = [value.replace(tzinfo=dt.UTC) for value in values]
        return list(map(Interval, values[::2], values[1::2], strict=True))

    @property
    def _piece_bins(self) -> np.ndarray:
        states = self._scored.states
        return states if self.bins is None else self.bins[states]

    @cached_property
    def _labels(self) -> tuple[Hashable, ...]:
        used = np.flatnonzero(self.weights)
        bins = self._piece_bins[used]
        firsts = np.searchsorted(bins, np.arange(bins[-1] + 2))
        first, last = used[firsts[:-1]], used[firsts[1:] - 1]
        real_atom = np.isin(last, self.atoms) & (not self.step)
        highs = self._edges[last + ~real_atom] - bool(self.step)
        spans = self._intervals(np.c_[self._edges[first], highs].ravel())
        return tuple(span.low if span.low == span.high else span for span in spans)

    def labels(self) -> tuple[Hashable, ...]:
        return self._labels

    def describe(self) -> tuple[str, str]:
        summary = str(self._intervals(np.array(self._range))[0])
        if self.clock is None and self.scale.unit != 1:
            summary += f" in steps of {self.scale.unit:g}"
        if self.atoms:
            exact = self._intervals(self._edges[list(self.atoms)].repeat(2))
            summary += "; own states for " + ", ".join(_brief(x.low) for x in exact)
        kind = "integer" if self.step and not self.decimals else "continuous"
        return {None: kind, "utc": "datetime"}.get(self.clock, str(self.clock)), summary
