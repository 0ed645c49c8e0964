"""Fillings for columns that are mostly missing.

A tree that fills its own holes learns a column no faster than the share of it that is
seen: at 2%, a sweep goes 2% of the way. So another tree learns such a column first,
from just the rows that show it, and fills it for the whole run.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..tree.rooted import Rooted
from . import constants, contest
from .filling import Teacher
from .history import Budget
from .rows import Rows
from .sites import Sites
from .starts.rivals import Starts
from .stream import Stream
from .trainer import Trainer

# To set each site's holes against every value costs the rows times the sites squared.
_MOST_PAIRED, _PAIRED_CELLS = 512, 1 << 28


def _mostly_missing(
    rows: Rows, sizes: Sequence[int], rng: np.random.Generator
) -> np.ndarray:
    """Whether each site is: in all rows, or in those that have some one value."""
    shares = np.array([counts.sum() for counts in rows.counts(sizes)]) / rows.total
    rare = shares < constants.RARE_SHARE
    if len(sizes) > _MOST_PAIRED:
        return rare
    rows = rows.batch(_PAIRED_CELLS // len(sizes) ** 2, rng)
    totals = np.concatenate(rows.counts(sizes))
    least = constants.TEACHER_ROWS * rows.total / rows.evidence
    for site in np.flatnonzero((rows.codes < 0).any(0)):
        seen = totals - np.concatenate(rows[rows.codes[:, site] < 0].counts(sizes))
        # Where it is never seen, there is nothing to learn.
        rare[site] |= ((seen >= least) & (seen < constants.RARE_AMONG * totals)).any()
    return rare


def rarely_seen(
    rows: Rows | Stream, sites: Sites, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, Rows]]:
    """Groups of mostly missing sites, each with the rows that show them all."""
    if isinstance(rows, Stream) or not rows.has_holes:
        return
    seen, draws, least = rows.codes >= 0, rows.observations, constants.TEACHER_ROWS
    counts = np.einsum("r,rs->s", draws, seen)
    binned = replace(rows, codes=sites.bins(rows.codes))
    rare = np.flatnonzero(_mostly_missing(binned, sites.sizes, rng))
    rare = np.array(sorted(rare[counts[rare] >= least], key=counts.__getitem__), int)
    for _ in range(constants.MOST_TEACHERS):
        if not len(rare):
            return
        # Rows that show every such site serve for all, unless they are far fewer.
        enough = max(least, constants.TOGETHER_SHARE * counts[rare[0]])
        together = draws @ seen[:, rare].all(1) >= enough
        group, rare = np.split(rare, [len(rare) if together else 1])
        yield group, rows[np.flatnonzero(seen[:, group].all(1))]


def _reach(rows: Rows, sites: Sites) -> np.ndarray:
    """Each site's lowest and highest state: for a quantity, those that ``rows`` show.

    Past them a tree has no relation, and the nearest end is the better guess.
    """
    ends = np.array([[0] * len(sites), sites.n_codes], rows.codes.dtype)
    for site in sites.smooth:
        if len(seen := (own := rows.codes[:, site])[own >= 0]):
            ends[:, site] = seen.min(), seen.max()
    return ends


def train_teachers(trainer: Trainer, budget: Budget) -> list[Teacher]:
    """A tree for each group of mostly missing sites.

    It takes held-out rows too. Too few of those show such a site to judge it, so a
    teacher's own selection must do.
    """
    task, teachers = trainer.task, []
    groups = () if task.teaching else rarely_seen(task.rows, task.sites, trainer.rng)
    for sites, shown in groups:
        own = trainer.beside(shown, None, teaching=True)
        part = budget.apart(constants.TEACHER_SHARE)
        if contest.start_over(own, part, Starts.linked):
            own.recipe.run(own, part)
            # One that stayed at its start knows less than the marginals of all rows.
            if own.assess(constants.TOLERANCE) > constants.TOLERANCE:
                reach = _reach(shown, task.sites)
                teachers.append(Teacher(sites, Rooted.from_state(own.state), *reach))
    return teachers
