"""The user's data, checked and in the trainer's terms."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..data import Schema
from ..data.codes import piece_rows
from .options import TrainingOptions
from .rows import Rows
from .stream import Stream, read_rows

if TYPE_CHECKING:
    from .starts.rivals import Start

Split = tuple[Rows | Stream, Rows]


class Guide(NamedTuple):
    """What one run found to suit the data, which spares others the search.

    That is its kind of start, its ridge, and whether a mixture of products won.
    """

    start: Start
    strength: float
    classed: bool


@dataclass(frozen=True)
class Task:
    """What a run trains on. It pickles, for other processes.

    Attributes
    ----------
    sizes, states : tuple of int
        Each site's dimension, and how many of its states stand for a value.
    rows, valid
    offsets : (float, float)
        The part of the NLL of ``rows``, and of ``valid``, that lies inside states.
    split : (rows, rows), optional
        The rows to train on and to hold out, where several runs must agree on them.
    variant : bool
        Whether the run should differ from another on the same task.
    afresh : bool
        Whether it starts from the marginals, and not from its tree's tensors.
    teaching : bool
        Whether its tree only fills the holes of another run.
    guide : Guide, optional
        From the first tree of a mixture.
    """

    sizes: tuple[int, ...]
    states: tuple[int, ...]
    rows: Rows | Stream
    valid: Rows | None
    offsets: tuple[float, float]
    split: Split | None = None
    variant: bool = False
    afresh: bool = False
    teaching: bool = False
    guide: Guide | None = None

    @classmethod
    def read(cls, schema: Schema, data: Any, options: TrainingOptions) -> Task:
        """Check every row of ``data`` and of ``options.valid``."""
        rows, offset = read_rows(schema, data, options.weights, options.counts)
        valid, valid_offset = None, offset
        if options.valid is not None:
            try:
                valid, valid_offset = read_rows(
                    schema, options.valid, options.valid_weights
                )
            except (ValueError, TypeError) as error:
                kind = ValueError if isinstance(error, ValueError) else TypeError
                raise kind(f"In valid: {error}") from error
        elif options.valid_weights is not None:
            raise ValueError("valid_weights were given with no valid.")
        if isinstance(valid, Stream):
            most = 4 * piece_rows(len(schema.sites))
            valid = valid.batch(most, np.random.default_rng(0))
        states = tuple(column.n_states for column in schema.columns)
        return cls(schema.sizes, states, rows, valid, (offset, valid_offset))

    @property
    def judges(self) -> Rows | None:
        """The rows that no run has trained on when it chooses its tree."""
        return self.valid if self.split is None else self.split[1]
