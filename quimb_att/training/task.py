"""The user's data, checked and in the trainer's terms."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..data import Reader, Schema, Shots
from ..data.codes import piece_rows
from ..tree.state import TreeState
from .options import TrainingOptions
from .rows import Rows
from .sites import Sites
from .stream import Stream, read_rows, shot_rows

if TYPE_CHECKING:
    from .starts.rivals import Start
    from .trainer import Trainer

Split = tuple[Rows | Stream, Rows]


def _on_z(schema: Schema, data: Any) -> Any:
    return schema.unpacked(data) if isinstance(data, Shots) else data


class Guide(NamedTuple):
    """What one run found to suit the data, which spares others the search.

    That is its kind of start, its ridge, and how to make the model that beat the
    sweeps, if one did.
    """

    start: Start
    strength: float
    made: Callable[[Trainer], TreeState | None] | None


@dataclass(frozen=True)
class Task:
    """What a run trains on. It pickles, for other processes.

    Attributes
    ----------
    sites : Sites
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

    sites: Sites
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
        sites = Sites.of(schema, data)
        valid, valid_offset = None, offset
        if sites.measurements and options.valid is not None:
            return cls._read_shots(schema, data, options)
        if options.valid is not None:
            try:
                valid, valid_offset = read_rows(
                    schema, _on_z(schema, options.valid), options.valid_weights
                )
            except (ValueError, TypeError) as error:
                kind = ValueError if isinstance(error, ValueError) else TypeError
                raise kind(f"In valid: {error}") from error
        elif options.valid_weights is not None:
            raise ValueError("valid_weights were given with no valid.")
        if isinstance(valid, Stream):
            most = 4 * piece_rows(len(schema.sites))
            valid = valid.batch(most, np.random.default_rng(0))
        return cls(sites, rows, valid, (offset, valid_offset))

    @classmethod
    def _read_shots(
        cls, schema: Schema, shots: Shots, options: TrainingOptions
    ) -> Task:
        """Both sets of shots are coded by one table of bases."""
        valid = options.valid
        if not isinstance(valid, Shots):
            valid = Shots(valid, np.eye(shots.size))
        both = Shots.joined([shots, valid])
        parts = (
            (slice(len(shots)), options.weights, options.counts),
            (slice(len(shots), None), options.valid_weights, None),
        )
        (rows, offset), (judges, valid_offset) = (
            shot_rows(Reader(schema, both)[span], *weights) for span, *weights in parts
        )
        return cls(Sites.of(schema, both), rows, judges, (offset, valid_offset))

    @property
    def judges(self) -> Rows | None:
        """The rows that no run has trained on when it chooses its tree."""
        return self.valid if self.split is None else self.split[1]
