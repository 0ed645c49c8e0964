"""Hand jobs to the user's executor."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from cotengra.parallel import parse_parallel_arg

Result = TypeVar("Result")
# Jobs hold their data, so only this many are out at once.
_MOST_PENDING = 64


def check_executor(parallel: Any) -> Any:
    """The executor that ``parallel`` names, as in cotengra, or None."""
    if parallel is None:
        return None
    counted = type(parallel) is int
    executor = parallel if counted and parallel < 1 else parse_parallel_arg(parallel)
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(
            "parallel must be an executor, a Dask Client, a positive number of "
            f"processes, or True for one on each core, not {parallel!r}."
        )
    return executor


def results(jobs: Iterable[Callable[[], Result]], executor: Any) -> Iterator[Result]:
    """Each job's result, in order. With no executor they run here, one by one."""
    if executor is None:
        yield from (job() for job in jobs)
        return
    pending: deque[Any] = deque()
    try:
        for job in jobs:
            pending.append(executor.submit(job))
            if len(pending) >= _MOST_PENDING:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
