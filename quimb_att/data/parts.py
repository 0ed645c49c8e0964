"""Where a quantity lies inside each of its states."""

from typing import NamedTuple

import numpy as np

from .column import draw_members


class Parts(NamedTuple):
    """Stretches of constant density, in order. One of width zero is a single value.

    ``weights`` matter only beside those of the same state.
    """

    starts: np.ndarray
    widths: np.ndarray
    states: np.ndarray
    weights: np.ndarray

    @classmethod
    def joined(cls, pieces: list[Parts]) -> Parts:
        parts = cls(*map(np.concatenate, zip(*pieces, strict=True)))
        return parts.taking(np.argsort(parts.starts, kind="stable"))

    def taking(self, which: np.ndarray) -> Parts:
        return Parts(*(array[which] for array in self))

    def between(self, low: float, high: float) -> Parts:
        """What lies in ``low <= x < high``, with its share of the weights."""
        starts = np.maximum(self.starts, low)
        widths = np.minimum(self.starts + self.widths, high) - starts
        whole = (self.starts >= low) & (self.starts < high)
        whole &= self.starts + self.widths <= high
        cut = ~whole & (widths > 0)
        shares = np.divide(widths, self.widths, out=whole * 1.0, where=cut)
        widths = np.where(whole, self.widths, widths)
        return Parts(starts, widths, self.states, self.weights * shares).taking(
            shares > 0
        )

    def totals(self, n_states: int) -> np.ndarray:
        return np.bincount(self.states, self.weights, n_states)

    @property
    def shares(self) -> np.ndarray:
        return self.weights / self.totals(0)[self.states]

    def draw(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        part = draw_members(states, self.states, self.weights, rng)
        starts, widths = self.starts[part], self.widths[part]
        # Rounding must not carry a draw into the next part.
        last = starts + widths - 2 * np.spacing(abs(starts) + widths)
        return np.maximum(
            np.minimum(starts + rng.random(len(part)) * widths, last), starts
        )

    def means(self, posterior: np.ndarray) -> np.ndarray:
        """For each row of a ``(rows, states)`` posterior."""
        centres = self.shares * (self.starts + self.widths / 2)
        return posterior @ np.bincount(self.states, centres, posterior.shape[1])

    def quantiles(self, posterior: np.ndarray, share: float) -> np.ndarray:
        """Find the quantile's state, and then its place among that state's parts."""
        posterior = posterior[:, np.unique(self.states)]
        rows, running = np.arange(len(posterior)), posterior.cumsum(axis=1)
        below = max(share, 1e-300) * running[:, -1]
        state = (running >= below[:, None]).argmax(axis=1)
        above = (running[rows, state] - below) / posterior[rows, state]
        target = state + np.clip(1 - above, 1e-9, 1 - 1e-9)
        ends = (shares := self.shares).cumsum()
        part = np.searchsorted(ends, target)
        inside = 1 - (ends[part] - target) / shares[part]
        return self.starts[part] + inside * self.widths[part]
