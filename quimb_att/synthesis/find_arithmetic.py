"""Finding the sums and the orders that nearly all rows obey."""

from collections.abc import Iterator

import networkx as nx
import numpy as np
from scipy import stats

from .equations import CLOSE, Equation, factors_of
from .rules import NEARLY, SURPRISE, UNITS, AtLeast, Sum
from .table import Table, spread

# Sums are sought on rows with no hole, so holes may leave no fewer than these.
_WHOLE_ROWS = 100
# A term explains at least this share of what the earlier ones leave, and has a slope
# within this of 1. A taxi's tip has 1.2, as surcharges go with it.
_TERM_SHARE, _SLOPE_ERROR, _MOST_TERMS = 0.03, 0.25, 32
# All the terms leave at most this share of what the largest alone does.
_BEYOND_ONE_TERM = 0.5
# Pairs are screened on so many rows. An order is broken this many times as often
# without it.
_SCREENING_ROWS, _CONTRAST = 200, 10
# More exceptions than this share must lie under a cliff this high. That halves the
# orders between columns in different units, on the tables of the benchmarks.
_STRAYS, _CLIFF = 2e-4, 10


def _amounts(table: Table) -> list[int]:
    columns = enumerate(table.schema.columns)
    return [i for i, c in columns if c.measure and spread(table.values[i])]


def _whole_rows(table: Table) -> tuple[list[int], np.ndarray]:
    """The amounts with the fewest holes, and their ordinary rows that have none."""
    holes, whole, places = (
        np.isnan(table.values),
        np.ones(len(table), bool),
        list[int](),
    )
    for i in sorted(_amounts(table), key=lambda i: holes[i].sum()):
        if (whole & ~holes[i]).sum() >= min(_WHOLE_ROWS, len(table) / 2):
            whole, places = whole & ~holes[i], [*places, i]
    x = table.values[places][:, whole]
    x = (x - np.median(x, 1, keepdims=True)) / _spreads(table, places)[:, None]
    # A row that breaks a sum lies far outside the others' ellipsoid.
    inverse = np.linalg.inv(x @ x.T / x.shape[1] + 1e-6 * np.eye(len(x)))
    distances = ((inverse @ x) * x).sum(0)
    x = x[:, distances <= np.quantile(distances, 1 - 2 * NEARLY, method="higher")]
    return places, x - x.mean(1, keepdims=True)


def _spreads(table: Table, places: list[int]) -> np.ndarray:
    return np.array([spread(table.values[i]) for i in places])


def _explaining(gram: np.ndarray, target: int, least: float) -> list[int]:
    """Forward selection: columns that each explain ``least`` of what is left."""
    variances, covariances = gram.diagonal().copy(), gram[target].copy()
    factors, chosen = np.empty((0, len(gram))), list[int]()
    while len(chosen) < _MOST_TERMS and variances[target] > 1e-13:
        gains = covariances**2 / variances.clip(1e-13) * (variances > 1e-13)
        gains[target] = 0
        if gains[best := int(gains.argmax())] <= least * variances[target]:
            break
        row = (gram[best] - factors[:, best] @ factors) / variances[best] ** 0.5
        factors, chosen = np.vstack([factors, row]), [*chosen, best]
        variances -= row**2
        covariances -= row[target] * row
    return chosen


def _as_sum(table: Table, target: int, slopes: dict[int, float]) -> Sum | None:
    """The sum of the columns whose slopes are nearer to a whole unit than to none."""
    sites, columns = table.schema.sites, table.schema.columns
    terms, unit, own = {}, None, columns[target].measure
    for i, slope in slopes.items():
        if columns[i].measure == "number" != own:
            errors = {name: abs(abs(slope) / size - 1) for name, size in UNITS.items()}
            name = unit or min(errors, key=errors.__getitem__)
            if errors[name] < _SLOPE_ERROR:
                terms[sites[i]], unit = slope, name
        elif columns[i].measure in (own, own != "number" and "duration"):
            terms |= {sites[i]: slope} if abs(slope) > 0.5 else {}
    ordered = [site for site in sites if site in terms]
    plus, minus = (tuple(s for s in ordered if sign * terms[s] > 0) for sign in (1, -1))
    return Sum(sites[target], plus, minus, unit) if terms else None


def _holds(rule: Sum, table: Table) -> bool:
    terms = np.array([f * table[s] for s, f in factors_of(rule, table).items()])
    terms = terms[:, whole := ~np.isnan(terms).any(0)]
    equation = Equation.fit(rule, table)
    remainder, usual = equation.remainder(table)[whole], ~equation.broken(table)[whole]
    if len(terms) == 2 and table.column(rule.column).n_states <= 2:
        return False  # One flag fixes another.
    if len(terms) == 2 or equation.low == equation.high:
        return equation.low == equation.high and int(whole.sum()) > SURPRISE
    alone = min(spread(terms[0] + term) for term in terms[1:])
    if spread(remainder) > min(CLOSE * spread(terms[0]), _BEYOND_ONE_TERM * alone):
        return False
    inputs = (terms[1:, usual] - terms[1:, usual].mean(1, keepdims=True)).T
    errors = np.linalg.lstsq(inputs, remainder[usual] - remainder[usual].mean())[0]
    return bool(abs(errors).max() < _SLOPE_ERROR)


def find_sums(table: Table) -> Iterator[Sum]:
    """Each sum once, for its widest column, and none that follows from the others."""
    if len(_amounts(table)) < 2 or len((found := _whole_rows(table))[0]) < 2:
        return
    places, x = found
    gram, spreads = x @ x.T / x.shape[1], _spreads(table, places)
    chance = -np.expm1(-2 * (SURPRISE + np.log(len(x))) / x.shape[1])
    known = np.empty((0, len(x)))
    # A total is rarely narrower than its terms, and an end comes after its start.
    sizes = abs(np.nanmean(table.values[places], 1)) + spreads
    for target in np.argsort(-sizes, kind="stable").tolist():
        terms = _explaining(gram, target, max(_TERM_SHARE, chance))
        slopes = np.linalg.lstsq(gram[np.ix_(terms, terms)], gram[terms, target])[0]
        slopes *= spreads[target] / spreads[terms]
        by_place = {places[i]: slope for i, slope in zip(terms, slopes, strict=True)}
        rule = _as_sum(table, places[target], by_place)
        if rule is not None and _holds(rule, table):
            factors = factors_of(rule, table)
            signs = [np.sign(factors.get(table.schema.sites[i], 0)) for i in places]
            if np.linalg.matrix_rank(more := np.vstack([known, signs])) == len(more):
                known = more
                yield rule


def _is_order(upper: np.ndarray, lower: np.ndarray, surprise: float) -> bool:
    """Whether so few differences are negative that there must be a cause."""
    both = ~np.isnan(upper + lower)
    upper, lower = upper[both], lower[both]
    rows, gaps = len(upper), upper - lower
    if rows < surprise or (broken := (gaps < 0).sum()) > NEARLY * rows:
        return False
    least = surprise + _CONTRAST * broken
    if np.searchsorted(np.sort(upper), lower).mean() < least:
        return False  # Shuffled columns would obey it too.
    width, middle = spread(gaps), np.median(gaps)
    if (close := width < CLOSE * spread(upper)) and not broken:
        return True
    # Exceptions to a rule are no smooth tail: far more gaps lie as far above zero.
    if broken > _STRAYS * rows and not close:
        mirrored = (gaps > 0) & (gaps <= -np.median(gaps[gaps < 0]))
        if mirrored.sum() < _CLIFF * broken:
            return False
    # Two related columns may just lie apart. A rule cuts the gaps' lower tail short.
    normal = stats.norm.sf(gaps.mean() / width) if width else 0
    return bool(max(normal * rows, (gaps > 2 * middle).sum()) >= least)


def _follows(rule: AtLeast, total: Sum, table: Table) -> bool:
    """Whether the order is of a sum and one term, where no other part is negative."""
    if rule.column != total.column or rule.other not in total.plus or total.minus:
        return False
    rest = (table[site].min() for site in total.plus if site != rule.other)
    return Equation.fit(total, table).low >= 0 and all(least >= 0 for least in rest)


def find_orders(table: Table, sums: list[Sum]) -> Iterator[AtLeast]:
    """The orders that follow neither from the ``sums`` nor from each other."""
    sites, columns = table.schema.sites, table.schema.columns
    places = sorted(_amounts(table), key=lambda i: np.nanmean(table.values[i]))
    some = table.sample(_SCREENING_ROWS).values[places]
    surprise, above = SURPRISE + 2 * np.log(len(places) + 1), nx.DiGraph()
    for rank, i in enumerate(places):
        likely = (some[:rank] > some[rank]).mean(1) <= 10 * NEARLY
        # Between two flags, an order is only one empty cell of their table.
        likely &= columns[i].n_states > 2
        above.add_node(i)
        below: set[int] = set()
        for j in [places[k] for k in np.flatnonzero(likely)[::-1]]:
            rule = AtLeast(sites[i], sites[j])
            if j in below or columns[i].measure != columns[j].measure:
                continue
            if _is_order(table.values[i], table.values[j], surprise):
                if not np.isnan(table.values[j]).any():
                    below |= nx.descendants(above, j)
                above.add_edge(i, j)
                if not any(_follows(rule, total, table) for total in sums):
                    yield rule
