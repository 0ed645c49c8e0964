"""Run a query over rows in pieces that fit the cache, on all cores."""

from collections.abc import Callable

import numpy as np

from ..backends import Array, on_host
from ..data.codes import code_type
from ..kernels import map_threads
from ..kernels.cpu.panels import BLOCK

_CHUNK_BYTES = 1 << 26
_MOST_BYTES = 1 << 29
_DEVICE_CHUNK_BYTES = 1 << 31
_MOST_ROWS = 4096


def over_chunks[Result](
    function: Callable[[slice], Result],
    rows: int,
    row_bytes: int,
    like: Array,
    least: int = 4 * BLOCK,
) -> list[Result]:
    """Call ``function`` on slices of rows, each of which needs ``row_bytes``.

    The work is done where the array ``like`` is. The ``least`` rows repay a thread.
    """
    if not on_host(like):
        size = max(_DEVICE_CHUNK_BYTES // row_bytes, 1)
        return [
            function(slice(at, min(at + size, rows))) for at in range(0, rows, size)
        ]
    # On a wide tree, a short chunk would spend its time in Python.
    fitting = max(_CHUNK_BYTES // row_bytes, min(2 * BLOCK, _MOST_BYTES // row_bytes))
    size = min(fitting, _MOST_ROWS, max(least, -(-rows // 2)))
    size = -(-size // BLOCK) * BLOCK if size > BLOCK // 2 else max(size, 1)
    return map_threads(
        function, [slice(at, min(at + size, rows)) for at in range(0, rows, size)]
    )


def by_leaf(codes: np.ndarray, n_leaves: int) -> np.ndarray:
    """A ``(leaves, rows)`` copy of ``codes``, with zeros for padding leaves."""
    states: np.ndarray = np.zeros((n_leaves, len(codes)), code_type(codes))
    states[: codes.shape[1]] = codes.T
    return states
