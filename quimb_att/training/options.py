"""The options of training, listed and checked once."""

from __future__ import annotations

import dataclasses
import difflib
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from ..io import PathLike
from ..limits import Seed, check_bond, check_count, check_positive
from ..parallel import Parallel, check_parallel
from ..search.scores import Score, read_score
from ..tree.frozen import read_groups

if TYPE_CHECKING:
    from .optimizer import BMIGuidedOptimizer

Callback = Callable[["BMIGuidedOptimizer"], object]
_MEANT = {"sample_weight": "weights", "n_jobs": "parallel", "random_state": "seed"}


@dataclass(frozen=True, eq=False)
class TrainingOptions:
    """The keywords of ``optimize``, on a tree or a mixture, and of the optimizer.

    Parameters
    ----------
    valid : array_like or data frame, optional
        Rows that choose the regularisation, and the tree that is left. Without them,
        some training rows are held out at first, and all are used in the end.
    weights, valid_weights : array_like, optional
        One for each row of the data, and of ``valid``. They are relative.
    counts : array_like, optional
        How many times each row of the data was really seen.
    max_bond : int, optional
        A cap: the data size each bond. By default the one given to ``from_data``, or
        else 48, or for a column of more states their number, up to 128.
    rewire : bool
        Whether the structure may change.
    restart : bool, optional
        Whether structures made from the data alone compete with an untrained tree's
        own. Without them it still makes far moves. By default they do for a tree, and
        not for a mixture.
    score : {"bmi", "entropy"} or callable
        Chooses each bond's pairing. A function gets a :class:`Candidate`, and the
        lowest wins.
    frozen : sequence of groups of sites
        Each group is a branch whose shape and isometries stay.
    brisk : bool, optional
        On a table that is mostly numbers, take about a quarter of the time, and learn
        about 4% less. By default from 10,000 rows up.
    batch_size : int, optional
        The rows drawn for each sweep. By default as many as is quick.
    max_sweeps : int, optional
        For each run. A refinement counts as one.
    max_time : float, optional
        In seconds, for all runs, or with ``parallel`` for each.
    n_starts : int
        How many runs to make for each tree, of which the best stays. The first goes on
        from the tree, and the others start afresh.
    parallel : executor, Dask client, int or bool, optional
        Makes the runs at once, with the same result as without it.
    callbacks : callable or sequence of callables
        Each gets the run's optimizer after every sweep, with its ``tn`` up to date, and
        returns True to end that run.
    checkpoint : path, optional
        Where to save the best model after every sweep, or after every run of several.
        To resume, load that file and call ``optimize`` again.
    progbar : bool, optional
        By default it shows in a terminal or a notebook.
    seed : int or numpy.random.Generator, optional
    """

    valid: Any = None
    weights: ArrayLike | None = None
    valid_weights: ArrayLike | None = None
    counts: ArrayLike | None = None
    max_bond: int | None = None
    rewire: bool = True
    restart: bool | None = None
    score: str | Score = "bmi"
    frozen: Iterable[Iterable[Hashable]] = ()
    brisk: bool | None = None
    batch_size: int | None = None
    max_sweeps: int | None = None
    max_time: float | None = None
    n_starts: int = 1
    parallel: Parallel = None
    callbacks: Callback | Iterable[Callback] = ()
    checkpoint: PathLike | None = None
    progbar: bool | None = None
    seed: Seed = None

    @classmethod
    def read(cls, keywords: Mapping[str, Any]) -> TrainingOptions:
        """The options that the user gave, checked as far as needs no data."""
        for name in keywords.keys() - set(NAMES):
            meant = (
                [_MEANT[name]]
                if name in _MEANT
                else difflib.get_close_matches(name, NAMES, 1, 0.8)
            )
            hint = f"Use {meant[0]}" if meant else f"Its options are {', '.join(NAMES)}"
            if name in ("columns", "missing", "structure", "dtype", "n_trees"):
                hint = "Pass it to from_data"
            raise TypeError(f"optimize has no option {name!r}. {hint}.")
        options = cls(**keywords)
        for name, check in _CHECKS.items():
            if (value := getattr(options, name)) is not None:
                check(name, value)
        check_count("n_starts", options.n_starts)
        check_parallel(options.parallel)
        read_score(options.score)
        given = options.callbacks
        callbacks = (given,) if callable(given) else tuple(given or ())
        if not all(map(callable, callbacks)):
            raise TypeError(f"callbacks must be functions, not {given!r}.")
        if callbacks and options.n_starts > 1:
            raise ValueError(
                "callbacks follow a tree's one run, so they need n_starts=1."
            )
        frozen = read_groups(options.frozen)
        return dataclasses.replace(options, callbacks=callbacks, frozen=frozen)


NAMES = tuple(field.name for field in dataclasses.fields(TrainingOptions))
_CHECKS: dict[str, Callable[[str, Any], object]] = {
    "max_bond": check_bond,
    "batch_size": check_count,
    "max_sweeps": lambda name, value: check_count(name, value, 0),
    "max_time": check_positive,
}
