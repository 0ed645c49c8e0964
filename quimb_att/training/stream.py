"""Training rows that are too many to hold, read from their array as needed."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data import Encoded, Reader, Schema, Shots
from ..data.bitstrings import with_tally
from ..data.codes import piece_rows
from ..data.weights import checked_counts, effective_weights
from .repeats import without_copies
from .rows import Rows

# Rows are held if they have at most this many cells, a row's own weight included.
MOST_HELD_CELLS = 1 << 26
_ROW_CELLS = 16
# A window gathers this many runs of neighbouring rows, which a disk reads fast.
_RUNS = 4096


@dataclass(frozen=True, eq=False)
class Stream:
    """What :class:`Rows` offers a trainer, with only a batch in memory.

    Attributes
    ----------
    weights, numbers : ndarray or None
        If there are weights: those that are not zero, and the rows that have them.
    held : ndarray
        The positions among those rows that a split has taken out.
    """

    reader: Reader
    weights: np.ndarray | None
    numbers: np.ndarray | None
    tallies: list[np.ndarray]
    total: float
    has_holes: bool
    held: np.ndarray = dataclasses.field(default_factory=lambda: np.empty(0, int))

    def __len__(self) -> int:
        numbers = self.reader if self.numbers is None else self.numbers
        return len(numbers) - len(self.held)

    @property
    def evidence(self) -> float:
        return min(self.total, len(self))

    def _placed(self, positions: np.ndarray) -> np.ndarray:
        """Sorted positions, counted again with the held rows among them."""
        positions = np.sort(positions)
        before = self.held - np.arange(len(self.held))
        return positions + np.searchsorted(before, positions, side="right")

    def _read(self, places: np.ndarray) -> Rows:
        numbers = places if self.numbers is None else self.numbers[places]
        step = piece_rows(len(self.tallies))
        codes = [
            self.reader[numbers[at : at + step]].codes
            for at in range(0, len(numbers), step)
        ]
        weights = np.ones(len(places)) if self.weights is None else self.weights[places]
        return Rows(np.concatenate(codes), weights)

    def _random(self, size: int, rng: np.random.Generator) -> np.ndarray:
        return self._placed(rng.choice(len(self), min(size, len(self)), replace=False))

    def counts(self, sizes: Sequence[int]) -> list[np.ndarray]:
        return self.tallies

    def batch(self, size: int, rng: np.random.Generator) -> Rows:
        """``size`` random rows, which stand for all."""
        return self._standing_for_all(self._random(size, rng))

    def _standing_for_all(self, places: np.ndarray) -> Rows:
        rows = self._read(places)
        return Rows(rows.codes, rows.weights * (self.total / rows.total))

    def split(
        self, share: float, most: int, rng: np.random.Generator
    ) -> tuple[Stream, Rows]:
        """The rest, and a random ``share`` of the rows, or ``most`` of them."""
        places = self._random(min(math.ceil(share * len(self)), most), rng)
        held = self._read(places)
        taken = held.counts([len(tally) for tally in self.tallies])
        rest = dataclasses.replace(
            self,
            tallies=[(a - b).clip(0) for a, b in zip(self.tallies, taken, strict=True)],
            total=self.total - held.total,
            held=np.union1d(self.held, places),
        )
        return rest, held

    def windows(self, rng: np.random.Generator) -> Iterator[Rows]:
        """Every row in turn, for ever, in pieces that each sample the whole."""
        size = piece_rows(len(self.tallies))
        length = max(1, size // _RUNS)
        n_runs = -(-len(self) // length)
        # Steps of the golden ratio spread evenly, and need no table as a shuffle does.
        strides = itertools.count(round(0.6180339887 * n_runs))
        stride = next(s for s in strides if math.gcd(s, n_runs) == 1)
        steps = stride * np.arange(min(size // length, n_runs))
        first = int(rng.integers(n_runs))
        while True:
            runs = (first + steps) % n_runs
            first = (first + stride * len(steps)) % n_runs
            positions = (runs[:, None] * length + np.arange(length)).ravel()
            yield self._standing_for_all(self._placed(positions[positions < len(self)]))


def most_held_rows(n_sites: int) -> int:
    return MOST_HELD_CELLS // (n_sites + _ROW_CELLS)


def shot_rows(encoded: Encoded, weights: Any, counts: Any) -> tuple[Rows, float]:
    """As `read_rows`, for shots. Each is a real one, so none is taken for a copy."""
    codes, logs = encoded
    counts = (
        np.ones(len(codes)) if counts is None else checked_counts(counts, len(codes))
    )
    totals = effective_weights(weights, counts, len(codes))
    assert totals is not None and logs is not None
    rows = Rows(codes, totals, counts)
    return Rows.merged([rows]), -rows.mean(logs)


def read_rows(
    schema: Schema, data: Any, weights: Any = None, counts: Any = None
) -> tuple[Rows | Stream, float]:
    """Check every row. Also returns the part of their NLL that is inside states."""
    reader = Reader(schema, data)
    if reader.tables:
        return shot_rows(reader[:], weights, counts)
    if schema.holds_tally(data):
        weights, counts = with_tally(data, weights, counts)
    elif isinstance(data, Shots) and counts is None:
        counts = np.ones(len(reader))
    counts = None if counts is None else checked_counts(counts, len(reader))
    weights = effective_weights(weights, counts, len(reader))
    most = most_held_rows(len(schema.sites))
    fits = len(reader) <= most
    pieces: list[Rows] | None = []
    tallies = [np.zeros(size) for size in schema.sizes]
    inside, total, has_holes = 0.0, 0.0, False
    for span, (codes, log_density) in reader:
        ones = np.ones(len(codes))
        rows = Rows(
            codes,
            ones if weights is None else weights[span],
            ones if counts is None else counts[span],
        )
        total += rows.total
        if log_density is not None:
            inside -= float(rows.weights @ log_density)
        if not fits:
            has_holes = has_holes or rows.has_holes
            for tally, more in zip(tallies, rows.counts(schema.sizes), strict=True):
                tally += more
        if pieces is not None:
            pieces.append(rows)
            if not fits:
                # Very many rows may still be few once their repeats are merged.
                pieces = [Rows.merged(pieces)]
                pieces = pieces if len(pieces[0]) <= most // 32 else None
    if pieces is not None:
        rows = Rows.merged(pieces)
        if counts is None:
            rows = without_copies(rows, schema.sizes)
        return rows, inside / total
    numbers = None
    if weights is not None:
        numbers = np.flatnonzero(weights)
        weights = weights[numbers]
    return Stream(reader, weights, numbers, tallies, total, has_holes), inside / total
