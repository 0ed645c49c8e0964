"""What training needs to know of the columns."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import entr

from ..data import Schema, Shots
from ..data.basis import Basis
from ..data.context import FEW_LABELS
from ..tree.leaves import with_bases
from ..tree.state import TreeState
from .rows import Rows, smoothed_marginal
from .stream import Stream, most_held_rows

# No start reads more rows.
_MOST_ROWS = 50_000


@dataclass(frozen=True, eq=False)
class Sites:
    """The sites' states, with those of a smooth site gathered into a few bins.

    Starts count rows, which are too few for fine states. So they work on the bins.

    Attributes
    ----------
    sizes, states : tuple of int
        Each site's bins or states, and how many of those stand for a value.
    n_codes : tuple of int
        ``Schema.sizes``.
    smooth : mapping
        From the position of each smooth site to its basis.
    measurements : mapping
        For shots in other bases than Z, each site's table. Its rows are the states.
    """

    sizes: tuple[int, ...]
    states: tuple[int, ...]
    n_codes: tuple[int, ...]
    smooth: Mapping[int, Basis]
    measurements: Mapping[int, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, schema: Schema, data: object = None) -> Sites:
        if isinstance(data, Shots) and not data.is_computational:
            tables = data.encode(schema.sizes)[1]
            codes = tuple(map(len, tables.values()))
            return cls(codes, codes, schema.sizes, {}, tables)
        sizes, states = list(schema.sizes), [c.n_states for c in schema.columns]
        for site, basis in schema.smooth.items():
            sizes[site] = states[site] = int(basis.groups[-1]) + 1
        return cls(tuple(sizes), tuple(states), schema.sizes, schema.smooth)

    def __len__(self) -> int:
        return len(self.sizes)

    @functools.cached_property
    def bases(self) -> dict[int, np.ndarray]:
        """The fixed tables, from codes to the indices of the user's network."""
        smooth = {site: basis.table for site, basis in self.smooth.items()}
        return {**smooth, **self.measurements}

    def bins(self, codes: np.ndarray) -> np.ndarray:
        """``codes`` with each smooth site's bin in place of its state."""
        codes = codes.copy() if self.smooth else codes
        for site, basis in self.smooth.items():
            codes[:, site] = np.append(basis.groups, -1)[codes[:, site]]
        return codes

    def binned(self, rows: Rows | Stream, rng: np.random.Generator) -> Rows | Stream:
        """The rows in `bins`, or of a stream as many as any start reads."""
        if not self.smooth:
            return rows
        if isinstance(rows, Stream):
            rows = rows.batch(min(_MOST_ROWS, most_held_rows(len(self))), rng)
        return Rows(self.bins(rows.codes), rows.weights, rows.draws)

    def log_shares(self, codes: np.ndarray) -> np.ndarray:
        """Each row's ``log p(states | bins)``, by the marginals."""
        logs = np.zeros(len(codes))
        for site, basis in self.smooth.items():
            logs += np.log(np.append(basis.shares, 1))[codes[:, site]]
        return logs

    def marginals_nll(self, rows: Rows) -> float:
        """The NLL of the rows under the product of their marginals."""
        counts = replace(rows, codes=self.bins(rows.codes)).counts(self.sizes)
        on_bins = -sum(c @ np.log(smoothed_marginal(c)) for c in counts) / rows.total
        return float(on_bins) - rows.mean(self.log_shares(rows.codes))

    def smooth_share(self, nll: float) -> float:
        """The share of this NLL that the smooth sites' marginals make up."""
        return sum(entr(b.masses).sum() for b in self.smooth.values()) / max(nll, 1e-9)

    def lifted(self, state: TreeState) -> TreeState:
        """A state on the bins, as the nearest one on the bases."""
        state = state.copy()
        for site, basis in self.smooth.items():
            steps = (
                np.eye(self.sizes[site])[basis.groups] * basis.shares[:, None] ** 0.5
            )
            # The nearest isometry keeps the tree canonical.
            left, _, right = np.linalg.svd(basis.table.T @ steps, full_matrices=False)
            lift = (left @ right).astype(state.dtype)
            state.absorb(state.topology.ends[site][0], site, lift)
        return with_bases(state, self.bases)

    def smoothed(self, rows: Rows, rng: np.random.Generator) -> Rows:
        """``rows.smoothed``, but for what the prior of a leaf sees to.

        A smooth site needs it only for its states apart, and a site of many labels
        for those that the rows lack.
        """
        if self.measurements:
            return rows
        choices = {
            site: np.append(basis.apart, rng.choice(len(basis.masses), p=basis.masses))
            for site, basis in self.smooth.items()
        }
        if many := [i for i, n in enumerate(self.states) if n > FEW_LABELS]:
            counts = rows.counts(self.n_codes)
            choices |= {i: np.flatnonzero(counts[i] == 0) for i in many}
        return rows.smoothed(self.states, rng, choices)
