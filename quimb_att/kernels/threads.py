"""Share a kernel's rows between cores.

Kernels release the GIL and run on plain threads, which do not break after a fork. How
work is cut depends on its size alone, so results do not depend on the number of cores.
"""

import functools
import os
import threading
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import Any

import numba
import numpy as np
import threadpoolctl

from ..backends import process_wide
from .cpu.panels import BLOCK

# Real multiply-adds that repay waking another thread.
_GRAIN = 4_000_000
_ALIGNMENT = 64
_KEPT_SCRATCH_BYTES = 1 << 28


class _Local(threading.local):
    def __init__(self) -> None:
        self.scratch: dict[np.dtype, np.ndarray] = {}
        # Work that is already shared is not shared again.
        self.serial = False


_local = _Local()


def cut(rows: int, cost: float, most: int = 8) -> list[tuple[int, int]]:
    """Ranges of whole blocks, for work of ``cost`` multiply-adds a row."""
    blocks = -(-rows // BLOCK)
    parts = int(min(blocks, most, rows * cost / _GRAIN))
    if parts < 2:
        return [(0, rows)]
    parts = 1 << (parts.bit_length() - 1)
    bounds = [min(rows, part * blocks // parts * BLOCK) for part in range(parts + 1)]
    return list(zip(bounds, bounds[1:], strict=False))  # noqa: RUF007


def _serve(jobs: SimpleQueue) -> None:
    _local.serial = True
    while True:
        jobs.get()()


@functools.cache
def _jobs(process: int) -> SimpleQueue:
    """The queue that this process's workers read: a fork needs its own."""
    jobs: SimpleQueue = SimpleQueue()
    for _ in range(numba.config.NUMBA_NUM_THREADS - 1):
        threading.Thread(target=_serve, args=(jobs,), daemon=True).start()
    return jobs


def n_helpers() -> int:
    """How many other threads the caller may share its work with."""
    return 0 if _local.serial else numba.config.NUMBA_NUM_THREADS - 1


def start(job: Callable[[], object]) -> None:
    """Hand a job to the next worker that is free."""
    _jobs(os.getpid()).put(job)


def map_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    """``map`` on up to ``NUMBA_NUM_THREADS`` threads, the caller's included."""
    if len(items) == 1:
        return [function(items[0])]
    helpers = min(len(items) - 1, n_helpers())
    if helpers < 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting = list(range(len(items)))[::-1]
    finished: SimpleQueue = SimpleQueue()

    def work(catch: type[BaseException] | tuple[()] = BaseException) -> None:
        while True:
            try:
                index = waiting.pop()
            except IndexError:
                return
            try:
                results[index] = function(items[index])
                finished.put(None)
            except catch as error:
                finished.put(error)

    for _ in range(helpers):
        start(work)
    try:
        _local.serial = True
        work(catch=())
        for _ in items:
            if error := finished.get():
                raise error
    finally:
        _local.serial = False
        waiting.clear()
    return results


def scratch(size: int, dtype: np.dtype) -> np.ndarray:
    """This thread's aligned work space, valid until its next call here."""
    arrays = _local.scratch
    array = arrays.get(dtype)
    if array is None or len(array) < size:
        raw = np.zeros(size * dtype.itemsize + _ALIGNMENT, np.uint8)
        skip = -raw.ctypes.data % _ALIGNMENT
        array = raw[skip : skip - _ALIGNMENT].view(dtype)
        if array.nbytes <= _KEPT_SCRATCH_BYTES:
            arrays[dtype] = array
    return array


@functools.cache
def _blas() -> threadpoolctl.ThreadpoolController:
    return threadpoolctl.ThreadpoolController().select(user_api="blas")


@process_wide
def serial_blas() -> Callable[[], object]:
    """Keep BLAS on one thread: its idle threads spin on the cores we use."""
    return functools.partial(_blas().limit(limits=1).__enter__().__exit__, *[None] * 3)
