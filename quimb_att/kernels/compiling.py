"""The decorators that compile kernels, and the cache that keeps the results."""

import contextlib
import hashlib
import importlib
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, compiler, event, lowering, typed_passes
from numba.core.compiler_machinery import register_pass

COMPILED: bool = not numba.config.DISABLE_JIT
"""If false, callers take array expressions: intrinsics cannot be interpreted."""

try:
    importlib.import_module("quimb")
except RuntimeError:
    # quimb's own kernels refuse to load where no cache folder can be written.
    os.environ["QUIMB_NUMBA_CACHE"] = "False"
    importlib.import_module("quimb")
_CACHING = os.environ.get("QUIMB_NUMBA_CACHE", "True").upper() in ("TRUE", "ON")

_SOURCES = sorted(Path(__file__).parent.rglob("*.py"))
_DIGEST = hashlib.sha256(b"".join(map(Path.read_bytes, _SOURCES))).hexdigest()[:12]


class _FilesBySources(caching.CompileResultCacheImpl):
    """Numba watches only a kernel's own file, not those of what it inlines."""

    def get_filename_base(self, fullname: str, abiflags: str) -> str:
        return super().get_filename_base(f"{fullname}-{_DIGEST}", abiflags)


class _Cache(caching.FunctionCache):
    _impl_class = _FilesBySources

    def save_overload(self, sig: object, data: object) -> None:
        # A full disk costs the next process a compilation, and no more.
        with contextlib.suppress(OSError):
            super().save_overload(sig, data)


class _Notice(event.Listener):
    """Says once why a first call is slow."""

    said = False

    def on_start(self, started: event.Event) -> None:
        # Anyone's compilation comes here, and a generated function may have no module.
        module = started.data["dispatcher"].py_func.__module__ or ""
        if module.startswith("quimb_att.") and not self.said:
            self.said = True
            logging.getLogger("quimb_att").warning(
                "quimb_att is compiling its kernels, which takes some seconds."
                + " They are cached for later runs." * _CACHING
            )

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Notice())


class _CompactLower(lowering.Lower):
    def pre_lower(self) -> None:
        super().pre_lower()
        self.function.attributes.add("optsize")


@register_pass(mutates_CFG=True, analysis_only=False)
class _CompactLowering(typed_passes.NativeLowering):
    _name = "quimb_att_compact_lowering"
    lowering_class = _CompactLower


class _Compact(compiler.CompilerBase):
    """Numba's pipeline, with no loop unrolled.

    Numba optimises a function again inside each of its callers, so unrolled loops
    multiply the time to compile. Loops that name their own vectors gain nothing by it.
    """

    def define_pipelines(self) -> list[Any]:
        manager = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.passes = [
            (_CompactLowering if step is typed_passes.NativeLowering else step, name)
            for step, name in manager.passes
        ]
        manager.finalize()
        return [manager]


def _compiler[Function: Callable[..., Any]](
    *, cache: bool, **options: object
) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        compiled = numba.njit(function, **options)
        if cache and _CACHING and COMPILED:
            # Numba raises this if it finds no folder to write to.
            with contextlib.suppress(RuntimeError):
                compiled._cache = _Cache(function)
        return compiled

    return decorate


_COMMON = {"nogil": True, "no_cfunc_wrapper": True, "error_model": "numpy"}

kernel = _compiler(cache=True, pipeline_class=_Compact, **_COMMON)
"""For a function that Python calls. It releases the GIL."""

vectorised = _compiler(
    cache=True, fastmath={"reassoc", "contract", "arcp", "nsz"}, **_COMMON
)
"""For a kernel of plain loops, whose sums LLVM may reorder to use vectors.

Its helpers must be `inlined`. One that is compiled alone is optimised again inside its
caller, so a fresh compilation would round otherwise than the cached one.
"""

inner = _compiler(
    cache=False, no_cpython_wrapper=True, pipeline_class=_Compact, **_COMMON
)
"""For a function that only kernels call, and that is cached as part of them."""

inlined = _compiler(cache=False, inline="always")
"""For an expression in a loop that must stay vectorisable."""
