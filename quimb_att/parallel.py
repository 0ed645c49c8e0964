"""Hand jobs to the user's executor, or to a pool of our own."""

import functools
import numbers
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future

from cotengra.parallel import choose_default_num_workers, get_pool

Parallel = Executor | int | str | None
"""An executor or a Dask client, a number of processes, True, or cotengra's name."""

# Jobs hold their data, so only this many are out at once.
_MOST_PENDING = 64
_IDLE_SECONDS = 10
_OUR_POOLS, _COTENGRAS_POOLS = (
    ("auto", "loky"),
    ("concurrent.futures", "dask", "ray", "threads"),
)


def check_parallel(parallel: Parallel) -> None:
    if not (
        parallel is None
        or hasattr(parallel, "submit")
        or parallel is False
        or (isinstance(parallel, numbers.Integral) and parallel > 0)
        or (isinstance(parallel, str) and parallel in _OUR_POOLS + _COTENGRAS_POOLS)
    ):
        raise TypeError(
            "parallel must be an executor, a Dask Client, a positive number of "
            f"processes, or True for one on each core, not {parallel!r}."
        )


@functools.lru_cache(maxsize=1)
def _processes(count: int, owner: int) -> Executor:
    """A pool for the process ``owner``. joblib's shared one would crash ``n_jobs=``."""
    from joblib.externals.loky import ProcessPoolExecutor

    return ProcessPoolExecutor(count, timeout=_IDLE_SECONDS)


def executor_for(parallel: Parallel) -> Executor | None:
    """The executor that ``parallel`` names, or None."""
    check_parallel(parallel)
    if parallel is True or parallel in _OUR_POOLS:
        parallel = choose_default_num_workers()
    if isinstance(parallel, str):
        return get_pool(maybe_create=True, backend=parallel)
    if isinstance(parallel, int | numbers.Integral):
        return _processes(int(parallel), os.getpid()) if parallel else None
    return parallel


def results[Result](
    jobs: Iterable[Callable[[], Result]], executor: Executor | None
) -> Iterator[Result]:
    """Each job's result, in order. With no executor they run here, one by one."""
    if executor is None:
        yield from (job() for job in jobs)
        return
    pending: deque[Future[Result]] = deque()
    try:
        for job in jobs:
            pending.append(executor.submit(job))
            if len(pending) >= _MOST_PENDING:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenExecutor:
        _processes.cache_clear()
        raise
    finally:
        for future in pending:
            future.cancel()
