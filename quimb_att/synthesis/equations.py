"""Keeping sums and orders: one column is worked out from the rest and a remainder."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np

from ..data.cells import Cells
from ..data.steps import Scale
from ..io.parameters import PARTS
from .rules import NEARLY, UNITS, AtLeast, Sum
from .table import Table, spread

CLOSE = 0.15
"""A remainder is small under this share of its column's spread. Taxi totals: 0.09."""

# The digits of a remainder that rounding has not touched, in double and single floats.
_DIGITS, _SINGLE_DIGITS = 12, 5
# So many columns are tried in turn. The narrower ones could not take up a difference.
_SOLVED_FOR = 2
# With this share of the rows on an order's edge, a row that is drawn past it is one.
_TIED_SHARE = 0.01


def factors_of(rule: AtLeast | Sum, table: Table) -> dict[Hashable, float]:
    """Each column's factor in the rule's remainder, with the rule's own first."""
    plus, minus, unit = (
        ((rule.other,), (), None)
        if isinstance(rule, AtLeast)
        else (rule.plus, rule.minus, rule.unit)
    )
    own = table.column(rule.column).measure
    signed = [(rule.column, 1), *((s, -1) for s in plus), *((s, 1) for s in minus)]
    factors = {}
    for site, sign in signed:
        measure = table.column(site).measure
        counts = unit is not None and measure == "number" != own
        lasts = isinstance(rule, Sum) and measure == "duration" and own != "number"
        if measure is None or not (measure == own or counts or lasts):
            raise ValueError(
                f"The rule {rule} needs numbers, or times of one kind, but {site!r} "
                f"holds a {measure or 'label'}."
            )
        site = table.schema.sites[table.schema.position(site)]
        factors[site] = sign * (UNITS[str(unit)] if counts else 1.0)
    if len(factors) < len(signed):
        raise ValueError(f"The rule {rule} names a column twice.")
    return factors


def _decimals(terms: np.ndarray) -> int:
    """How many decimals of a sum of these ``(terms, rows)`` are real."""
    terms = terms[:, ~np.isnan(terms).any(0)]
    scales = [Scale.of(Cells.full(term), True) for term in terms]
    if all(scale.step for scale in scales):
        return max(scale.decimals for scale in scales)
    with np.errstate(over="ignore"):
        digits = _SINGLE_DIGITS if (terms.astype("f4") == terms).all() else _DIGITS
    return digits - int(np.ceil(np.log10(abs(terms).max())))


def _usual(remainder: np.ndarray) -> np.ndarray:
    """The remainders, less the few that differ from all the rest in value or sign."""
    for usual in remainder == np.median(remainder), remainder >= 0, remainder <= 0:
        if usual.mean() >= 1 - NEARLY:
            return remainder[usual]
    return remainder


@dataclass(frozen=True)
class Equation:
    """``low <= sum(factors * sites) <= high``, to so many ``decimals``.

    If it is ``solved``, that remainder is a constant, or the model's extra column
    ``name``. Otherwise only the rows that break it are changed: to ``low`` if many
    training rows are ``tied`` there, or else as far above. ``ranges`` has each site's
    in training.
    """

    sites: tuple[Hashable, ...]
    factors: tuple[float, ...]
    ranges: tuple[tuple[float, float], ...]
    decimals: int
    low: float
    high: float
    solved: bool
    tied: bool
    name: Hashable = None

    @classmethod
    def fit(cls, rule: AtLeast | Sum, table: Table) -> Equation:
        factors = factors_of(rule, table)
        first, *others = factors
        sites = first, *sorted(others, key=lambda s: -spread(factors[s] * table[s]))
        terms = np.array([factors[site] * table[site] for site in sites])
        if not (whole := ~np.isnan(terms).any(0)).any():
            raise ValueError(f"No row has all the columns of the rule {rule}.")
        remainder = terms.sum(0)[whole].round(decimals := _decimals(terms))
        is_sum = isinstance(rule, Sum)
        usual = _usual(remainder) if is_sum else remainder[remainder >= 0]
        # Between columns further apart, the model's own relation is the better one.
        solved = is_sum or spread(remainder) < CLOSE * spread(terms[0])
        low, high = (usual.min(), usual.max()) if len(usual) else (0, 0)
        if not is_sum:
            # An order is strict if no row has a tie.
            low, high = min(low, 10.0**-decimals), np.inf
        return cls(
            sites,
            tuple(factors[site] for site in sites),
            tuple((np.nanmin(table[s]), np.nanmax(table[s])) for s in sites),
            decimals,
            float(low),
            float(high),
            solved,
            bool((remainder == low).mean() > _TIED_SHARE),
        )

    def remainder(self, table: Table) -> np.ndarray:
        terms = zip(self.sites, self.factors, strict=True)
        return np.sum([f * table[site] for site, f in terms], 0).round(self.decimals)

    def broken(self, table: Table) -> np.ndarray:
        remainder = self.remainder(table)
        return (remainder < self.low) | (remainder > self.high)

    def extra(self, table: Table) -> np.ndarray | None:
        """A column for the model to learn, with holes in the rows that break this."""
        if not self.solved or self.low == self.high:
            return None
        return np.where(self.broken(table), np.nan, self.remainder(table))

    def mendings(
        self, table: Table, settled: set[Hashable], given: set[Hashable]
    ) -> Iterator[tuple[Hashable, np.ndarray, np.ndarray]]:
        """Ways to keep it, best first: a site, its values, and the rows they suit."""
        wanted = self.low if self.name is None else table[self.name]
        excess = self.remainder(table) - wanted
        if not self.solved:
            # Drawing such rows again would thin out all that goes with them.
            excess = np.where(excess < 0, (2 - self.tied) * excess, np.nan)
        free = [i for i, site in enumerate(self.sites) if site not in settled]
        for i in free[:_SOLVED_FOR]:
            site, (low, high) = self.sites[i], self.ranges[i]
            values = table[site] - excess / self.factors[i]
            values = values.round(max(self.decimals, 0))
            # A trip that is given to start at the last known time has to end after it.
            if table.column(site).holds_times and given & set(self.sites):
                low, high = -np.inf, np.inf
            yield site, values, (values >= low) & (values <= high)


PARTS["Equation"] = Equation
