"""First fillings for columns that are mostly missing.

A tree that fills its own holes learns a column no faster than the share of it that is
seen: at 2%, a sweep goes 2% of the way. So another tree learns such a column first,
from just the rows that show it, and fills it for the first sweeps.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..inference.likelihood import complete
from ..tree.rooted import Rooted
from . import constants
from .filling import with_copies
from .history import Budget
from .rows import Rows
from .starts.rivals import Starts
from .stream import Stream
from .trainer import Trainer


def rarely_seen(rows: Rows | Stream) -> Iterator[tuple[np.ndarray, Rows]]:
    """Groups of mostly missing sites, each with the rows that show them all."""
    if isinstance(rows, Stream) or not rows.has_holes:
        return
    seen, draws, least = rows.codes >= 0, rows.observations, constants.TEACHER_ROWS
    counts = np.einsum("r,rs->s", draws, seen)
    rare = np.flatnonzero(counts < constants.RARE_SHARE * draws.sum())
    rare = np.array(sorted(rare[counts[rare] >= least], key=counts.__getitem__), int)
    for _ in range(constants.MOST_TEACHERS):
        if not len(rare):
            return
        # Rows that show every such site serve for all, unless they are far fewer.
        enough = max(least, constants.TOGETHER_SHARE * counts[rare[0]])
        together = draws @ seen[:, rare].all(1) >= enough
        sites, rare = np.split(rare, [len(rare) if together else 1])
        yield sites, rows[seen[:, sites].all(1)]


def _taught(trainer: Trainer, budget: Budget) -> Rows | Stream:
    rows = trainer.source
    for sites, shown in rarely_seen(trainer.source):
        assert isinstance(rows, Rows)
        rows = with_copies(rows) if rows is trainer.source else rows
        teacher = trainer.beside(shown, None, teaching=True)
        teacher.start_over(Starts.linked)
        teacher.recipe.run(teacher, budget.apart(constants.TEACHER_SHARE))
        codes = rows.codes.copy()
        filled = complete(Rooted.from_state(teacher.state), codes, trainer.rng)
        codes[:, sites] = filled[:, sites]
        rows = replace(rows, codes=codes)
    return rows


@contextlib.contextmanager
def first_fillings(trainer: Trainer, budget: Budget) -> Iterator[bool]:
    """In here, the trainer's rare columns are filled. It yields whether it has any."""
    panel = trainer, *trainer.folds
    sources = [member.source for member in panel]
    if trainer.task.teaching or not any(rarely_seen(trainer.source)):
        yield False
        return
    try:
        for member in panel:
            member.train_on(_taught(member, budget))
        yield True
    finally:
        for member, rows in zip(panel, sources, strict=True):
            member.train_on(rows)
