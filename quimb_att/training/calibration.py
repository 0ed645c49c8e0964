"""Give each site's states their shares of the rows back.

The prior shrinks weak directions. Rows that spread over many of those, as a minority
with numbers of its own does, so lose mass to the rest: 5 points of 27, on 600 rows.
So do a number's tails: on 1,500 rows, its 98th percentile fell by a sixth.
"""

from collections.abc import Collection

import numpy as np

from .. import kernels
from ..backends import to_backend, to_host
from ..tree.state import TreeState, apply_on_axis
from .rows import Rows
from .sites import Sites


def calibrate(
    state: TreeState, rows: Rows, sites: Sites, spared: Collection[int]
) -> None:
    """One round of proportional fitting to complete ``rows``, in place.

    A smooth site's states are scaled a bin at a time, and projected back on its basis.
    """
    counts, topology = rows.counts(sites.n_codes), state.topology
    nodes = [0, *(node for node, _ in topology.descent(0))]
    order = [e for node in nodes for e in topology.legs[node] if e < len(sites)]
    for site in (site for site in order if site not in spared):
        basis, table = sites.smooth.get(site), state.tables.get(site)
        parts = np.arange(len(counts[site])) if basis is None else basis.groups
        if not parts.any():
            continue
        tensor = state.facing(state.move_centre(topology.ends[site]), site)
        matrix = tensor.reshape(len(tensor), -1)
        gram = matrix @ matrix.conj().T
        now = gram.diagonal() if table is None else (table @ gram * table.conj()).sum(1)
        now = np.bincount(parts, to_host(now.real))
        # One row more on each side leaves the rarest as they are.
        ratios = (np.bincount(parts, counts[site]) + 1) / (rows.total * now + 1)
        roots = to_backend(np.sqrt(ratios)[parts, None].astype(state.dtype), tensor)
        if table is None:
            node = topology.ends[site][0]
            state.set_facing(node, site, roots[:, None] * tensor)
        else:
            table = roots * table
            if basis is not None:
                span = to_backend(basis.table.astype(state.dtype), tensor)
                table = span @ (span.T @ table)
            rest, directions = kernels.isometry(table.T)
            state.set_leaf(site, directions.T, apply_on_axis(rest.T, tensor, 0))
        state.canonize()
