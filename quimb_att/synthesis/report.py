"""How like real rows the synthetic ones are."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.column import Column
from ..drawing.shares import Shares, draw_shares
from .rules import Rule
from .table import Table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A column is cut into so many groups in a pair's table, and in the picture.
_PAIR_GROUPS, _DRAWN_GROUPS = 6, 12
_MOST_PAIRS, _MOST_DRAWN, _MOST_LISTED = 5000, 16, 3


def _variation(groups: np.ndarray, n_real: int) -> float:
    """The total variation between the first ``n_real`` of these and the rest."""
    real, synthetic = _shares(groups, n_real, groups.max() + 1)
    return float(abs(real - synthetic).sum() / 2)


def _shares(groups: np.ndarray, n_real: int, count: int) -> list[np.ndarray]:
    return [np.bincount(g, None, count) / len(g) for g in np.split(groups, [n_real])]


def _column_distance(column: Column, values: np.ndarray, n_real: int) -> float:
    distinct, groups = np.unique(values, return_inverse=True)
    if not column.is_quantity:
        return _variation(groups, n_real)
    real, synthetic = _shares(groups, n_real, len(distinct))
    return float(abs((real - synthetic).cumsum()).max())


def _grouped(
    column: Column, values: np.ndarray, most: int, even: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each value's group, and a value of each. Then come the rare ones, and holes."""
    seen = values[~np.isnan(values)]
    if column.is_quantity and len(seen):
        ends = np.quantile(seen, [0.005, 0.995])
        cuts = np.arange(most) / most
        starts = ends[0] + np.ptp(ends) * cuts if even else np.quantile(seen, cuts)
        names = np.unique(column.numbers(column.from_numbers(starts)))
        groups = np.searchsorted(names[1:], values, side="right")
    else:
        labels, counts = np.unique(
            seen[seen >= 0] if not column.measure else seen, return_counts=True
        )
        names = np.sort(labels[np.argsort(-counts, kind="stable")[:most]])
        groups = np.where(
            np.isin(values, names), names.searchsorted(values), len(names)
        )
    return np.where(np.isnan(values), len(names) + 1, groups), names


def _drawn(column: Column, values: np.ndarray, n_real: int) -> Shares:
    groups, starts = _grouped(column, values, _DRAWN_GROUPS, True)
    shown = column.from_numbers(starts).to_numpy().tolist()
    names = [f"{v:.4g}" if isinstance(v, float) else str(v) for v in shown]
    real, synthetic = _shares(groups, n_real, len(names) + 2)
    used = (real + synthetic > 0) | (np.arange(len(real)) < len(names))
    names = list(itertools.compress([*names, "(other)", "(missing)"], used))
    return Shares(names, real[used], synthetic[used])


@dataclass(frozen=True, repr=False)
class Report:
    """Synthetic rows beside real ones that training never saw. Printing it sums it up.

    Distances run from 0 to 1. Two sets of real rows are a little apart too, by about
    ``rows ** -0.5`` in a column.

    Attributes
    ----------
    columns : dict
        Each column's distance: Kolmogorov and Smirnov's for a quantity, and the total
        variation for labels. Holes count.
    pairs : dict
        For two columns, the total variation of their joint table, on six groups each.
    closeness : float
        The share of synthetic rows that lie nearer to a training row than to a held-out
        one, corrected for the sizes of the two sets. 0.5 is ideal, and copies give 1.
    rules : dict
        For each rule, the share of the held-out rows that obey it.
    """

    columns: dict[Hashable, float]
    pairs: dict[tuple[Hashable, Hashable], float]
    closeness: float
    rules: dict[Rule, float]
    _shares: dict[Hashable, Shares] = field(compare=False)

    @classmethod
    def of(
        cls,
        real: Table,
        synthetic: Table,
        closeness: float,
        rules: Mapping[Rule, float],
    ) -> Report:
        both, n = np.hstack([real.values, synthetic.values]), len(real)
        schema = real.schema
        own = dict(
            zip(schema.sites, zip(schema.columns, both, strict=True), strict=True)
        )
        columns = {site: _column_distance(*own[site], n) for site in own}
        groups = {site: _grouped(*own[site], _PAIR_GROUPS, False)[0] for site in own}
        # In a wide table, the pairs of columns that stand nearest each other.
        near = (
            zip(own, schema.sites[gap:], strict=False) for gap in range(1, len(own))
        )
        pairs = {
            (a, b): _variation(groups[a] * (_PAIR_GROUPS + 2) + groups[b], n)
            for a, b in itertools.islice(itertools.chain(*near), _MOST_PAIRS)
        }
        worst = set(_worst(columns)[:_MOST_DRAWN])
        shares = {site: _drawn(*own[site], n) for site in own if site in worst}
        return cls(columns, pairs, closeness, dict(rules), shares)

    @property
    def fidelity(self) -> float:
        """One less the mean distance, with columns and pairs counting equally."""
        parts = (list(part.values()) for part in (self.columns, self.pairs) if part)
        return 1 - float(np.mean(list(map(np.mean, parts))))

    def __repr__(self) -> str:
        lines = [
            f"Fidelity {self.fidelity:.3f} (1 is best), "
            f"closeness {self.closeness:.2f} (0.5 is best, 1 is copying)"
        ]
        for name, distances in ("columns", self.columns), ("pairs", self.pairs):
            worst = (
                f"{k} {distances[k]:.3f}" for k in _worst(distances)[:_MOST_LISTED]
            )
            lines += [f"Furthest {name}: {'; '.join(worst)}"] * bool(distances)
        lines += [f"{share:.1%} obey: {rule}" for rule, share in self.rules.items()]
        return "\n".join(lines)

    def draw(self) -> Figure:
        """Draw each column's real and synthetic shares, or the 16 furthest columns'."""
        titles = {s: f"{s} ({self.columns[s]:.3f})" for s in self._shares}
        panels = [(titles[site], shares) for site, shares in self._shares.items()]
        return draw_shares(panels, repr(self).partition("\n")[0])


def _worst(distances: Mapping[Any, float]) -> list[Any]:
    return sorted(distances, key=distances.__getitem__, reverse=True)
