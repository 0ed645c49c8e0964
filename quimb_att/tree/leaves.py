"""Leaves with tables: a site's code picks a row, which is its vector on the edge.

A table has orthonormal columns, so summing its site out is still the identity. A site
with no table has the unit matrix.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from ..backends import Array, astype, to_backend, to_host
from .random import gaussian
from .state import TreeState

MAX_RANK = 256
"""The most directions that a learned leaf keeps."""

# Sites of more states get a learned leaf. Under that it costs more than it saves.
PLAIN_STATES = 16
_FIRST_SKETCH = 64


def with_bases(state: TreeState, bases: Mapping[int, np.ndarray]) -> TreeState:
    """A network's ``state``, with the fixed tables of its columns."""
    like, dtype = state.tensors[0], state.dtype
    tables = {site: to_backend(b.astype(dtype), like) for site, b in bases.items()}
    return replace(state, tables=tables)


def on_bases(state: TreeState, bases: Mapping[int, np.ndarray]) -> TreeState:
    """The same amplitudes with no tables but ``bases``, which must span its own."""
    wide = with_bases(state.copy(), bases)
    for site, table in state.tables.items():
        if site in bases:
            table = wide.tables[site].conj().T @ table
        wide.absorb(wide.topology.ends[site][0], site, table)
    return wide


def wide_sites(state: TreeState) -> list[int]:
    """The sites that have a table, or so many states that they should."""
    leaves = range(state.topology.n_leaves)
    return [s for s in leaves if s in state.tables or state.size(s) > PLAIN_STATES]


def _span(matrix: np.ndarray, rounding: float) -> tuple[np.ndarray, bool]:
    """Orthonormal columns for the span of ``matrix``, and whether they hold it all."""
    width, rng = _FIRST_SKETCH, np.random.default_rng(0)
    while True:
        whole = min(matrix.shape) <= width
        shape = matrix.shape[1], width
        sketch = matrix if whole else matrix @ gaussian(shape, matrix.dtype, rng)
        vectors, values, _ = np.linalg.svd(sketch, full_matrices=False)
        rank = int((values > rounding * values[0]).sum())
        if whole or rank < width or width > MAX_RANK:
            return vectors[:, : min(rank, MAX_RANK)], rank <= MAX_RANK
        width = min(2 * width, MAX_RANK + 1)


def narrow(
    state: TreeState, sites: Iterable[int], dtype: np.dtype, lossy: bool = False
) -> None:
    """Cut these sites' edges down to the directions that their tensors use.

    ``dtype`` is the precision that the entries have been through. A site that uses over
    ``MAX_RANK`` directions stays as it is, unless the cut may be ``lossy``.
    """
    for site in sites:
        (node,) = state.topology.ends[site]
        tensor = state.facing(node, site)
        matrix = to_host(tensor).reshape(len(tensor), -1)
        span, whole = _span(matrix, 30 * float(np.finfo(dtype).eps))
        if not (whole or lossy):
            continue
        span = to_backend(astype(span, state.dtype), tensor)
        table: Array = state.tables[site] @ span if site in state.tables else span
        rows = span.conj().T @ tensor.reshape(len(tensor), -1)
        state.set_leaf(site, table, rows.reshape(-1, *tensor.shape[1:]))
        state.centre = state.centre if whole else None
