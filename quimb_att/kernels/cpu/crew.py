"""Share a kernel call of some microseconds between cores.

Waking a thread takes longer than such a call. So after one, the helpers stay in
compiled code for a moment and watch a board, where the caller posts the next. They give
way to any other thread meanwhile. The caller takes every part that no helper has taken,
so it never waits for one that is asleep.
"""

import os
import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ..threads import n_helpers, start

# A board's places: the parts that nobody has taken, those that are not finished, and
# from ORDER on what the kernel needs to know of the call.
UNTAKEN, UNFINISHED, ORDER = 0, 8, 16
_BOARD = 40
# How often an idle helper looks before it sleeps. That takes up to 0.5 ms, which spans
# the Python between two calls of a sweep.
PATIENCE = 400


@intrinsic
def read(_: Any, board: Any, place: Any) -> Any:
    """``board[place]``, with all that its writer wrote before."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(builder.gep(args[0], [args[1]]), "acquire", 8)

    return types.intp(board, types.intp), build


@intrinsic
def replace(_: Any, board: Any, place: Any, old: Any, new: Any) -> Any:
    """Write ``new`` if ``old`` is still there, and say whether it was."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        where = builder.gep(args[0], [args[1]])
        return builder.extract_value(builder.cmpxchg(where, *args[2:], "seq_cst"), 1)

    return types.boolean(board, types.intp, types.intp, types.intp), build


@intrinsic
def increase(_: Any, board: Any, place: Any, amount: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.atomic_rmw("add", builder.gep(args[0], [args[1]]), args[2], "seq_cst")

    return types.none(board, types.intp, types.intp), build


@intrinsic
def give_way(_: Any) -> Any:
    """Let the system run another thread, if one waits."""
    name = "SwitchToThread" if sys.platform == "win32" else "sched_yield"

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.IntType(32), [])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [])

    return types.none(), build


@intrinsic
def at_address(_: Any, address: Any, like: Any) -> Any:
    """A pointer of the type of ``like``."""
    return like(types.intp, like), lambda context, builder, _, args: builder.inttoptr(
        args[0], args[1].type
    )


class Crew:
    """The helpers of one thread, for calls of one dtype."""

    def __init__(self) -> None:
        self.board = np.zeros(_BOARD, np.intp)
        self._awake: list[None] = []

    def wake(self, count: int, assist: Callable[[], object]) -> None:
        """Have up to ``count`` helpers in ``assist``, which watches the board."""

        def shift() -> None:
            try:
                assist()
            finally:
                self._awake.pop()

        for _ in range(min(count, n_helpers()) - len(self._awake)):
            self._awake.append(None)
            start(shift)


class _Local(threading.local):
    def __init__(self) -> None:
        self.crews: dict[tuple[np.dtype, int], Crew] = {}


_local = _Local()


def crew(dtype: np.dtype) -> Crew:
    """This thread's crew. A forked process has no threads, so it starts anew."""
    key, crews = (dtype, os.getpid()), _local.crews
    return crews.get(key) or crews.setdefault(key, Crew())
