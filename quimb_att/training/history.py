"""What a run records and shows, and what ends it."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from tqdm.auto import tqdm

from ..limits import check_count, check_positive

# Complex multiply-adds a second: about half of what the kernels reach on one core.
_RATE = 1.5e10

OnWork = Callable[[float], None]
"""It is told the multiply-adds of the work that comes next, and may raise TimeUp."""


class Record(NamedTuple):
    """The state of training after one sweep or one refinement.

    Attributes
    ----------
    sweep : int
        Its number, from one.
    stage : {"sweep", "refine"}
    train_nll : float
        On the training rows, or on a fixed sample of very many.
    valid_nll : float or None
        On the validation rows, or on the rows held out in their place.
    rewirings : int
    seconds : float
        Of training so far.
    ridge : float
        The strength of the regularisation.
    """

    sweep: int
    stage: str
    train_nll: float
    valid_nll: float | None
    rewirings: int
    seconds: float
    ridge: float


class History:
    """A tree's records, and the clock that times them."""

    def __init__(self, records: Sequence[Record]) -> None:
        self.records = list(records)
        self._seconds, self._since = records[-1].seconds if records else 0.0, 0.0

    @contextlib.contextmanager
    def timing(self) -> Iterator[None]:
        """Only the time spent in here counts."""
        self._since = time.perf_counter()
        try:
            yield
        finally:
            self._seconds += time.perf_counter() - self._since

    def add(
        self,
        stage: str,
        train_nll: float,
        valid_nll: float | None,
        rewirings: int,
        ridge: float,
    ) -> Record:
        seconds = self._seconds + time.perf_counter() - self._since
        scores = train_nll, valid_nll, rewirings
        self.records.append(
            Record(len(self.records) + 1, stage, *scores, seconds, ridge)
        )
        return self.records[-1]


class TimeUp(Exception):
    """A budget's deadline is too near, so the work in hand is dropped."""


class Budget:
    """The sweeps and the seconds that a run, or one of its phases, has left."""

    def __init__(
        self, max_sweeps: int | None = None, max_time: float | None = None
    ) -> None:
        self.sweeps = (
            math.inf if max_sweeps is None else check_count("max_sweeps", max_sweeps, 0)
        )
        seconds = math.inf if max_time is None else check_positive("max_time", max_time)
        self.deadline = time.perf_counter() + seconds
        self.hurried = False
        self.whole: Budget | None = None

    @property
    def seconds(self) -> float:
        return self.deadline - time.perf_counter()

    @property
    def time_limit(self) -> float | None:
        """The seconds that are left, as a ``max_time``."""
        return max(self.seconds, 1e-9) if math.isfinite(self.deadline) else None

    def affords(self, cost: float) -> bool:
        """Whether there is time for about this many complex multiply-adds."""
        return self.seconds > cost / _RATE

    def check_time(self, cost: float = 0.0) -> None:
        if self.deadline < math.inf and not self.affords(cost):
            raise TimeUp

    def reserve(self, seconds: float) -> None:
        """Set this much time aside for what must follow the run."""
        self.deadline -= seconds

    @property
    def limited(self) -> bool:
        return math.isfinite(self.sweeps) or math.isfinite(self.deadline)

    @property
    def spent(self) -> bool:
        return self.sweeps < 1 or self.seconds <= 0

    @property
    def verdict(self) -> str:
        """Why a run that has come to its end did so."""
        if self.sweeps < 1:
            return "max_sweeps"
        return "max_time" if self.hurried or self.seconds <= 0 else "converged"

    def count_sweep(self, hurried: bool = False) -> None:
        self.sweeps -= 1
        self.hurried = self.hurried or hurried or self.seconds <= 0
        if self.whole is not None:
            self.whole.count_sweep(self.hurried)

    @property
    def root(self) -> Budget:
        """The budget of the whole run."""
        return self if self.whole is None else self.whole.root

    def overdrawn(self) -> Budget:
        """This budget's sweeps, with all the time of the run."""
        part = self.part()
        part.deadline = self.root.deadline
        return part

    def apart(self, share: float) -> Budget:
        """A share of the time, for another tree, whose sweeps do not count here."""
        return Budget(None, self.part(share).time_limit)

    def part(self, share: float = 1.0, most_sweeps: float = math.inf) -> Budget:
        """A budget for one phase, whose sweeps count here too."""
        part = Budget()
        part.sweeps = min(self.sweeps, most_sweeps)
        part.deadline = time.perf_counter() + share * self.seconds
        part.whole = self
        return part


def progress_bar(show: bool | None, **options: Any) -> tqdm:
    """With ``show`` None, only a terminal or a notebook gets it, after a second."""
    disable = None if show is None else not show
    return tqdm(disable=disable, delay=float(show is None), **options)
