"""The amplitudes of many rows as one quimb network, and its contraction order."""

from typing import Any

import cotengra as ctg
import numpy as np
import quimb.tensor as qtn

from .. import kernels
from ..backends import dtype_of, to_backend
from ..data import MISSING
from ..tree.network import read_layout
from ..tree.plan import hang
from .snapshot import schema_of

DATA_TAG = "DATA"


def amplitude_network(
    tn: qtn.TensorNetworkGenVector, data: Any, *, batch_ind: str = "batch"
) -> qtn.TensorNetwork:
    """The tree with the vectors of a batch of rows attached to its sites.

    Parameters
    ----------
    tn : BornTree
    data : array or frame, shape (rows, sites)
        With no missing cell, since such a row has no amplitude.
    batch_ind : str
        The name of the hyper index that runs over the rows.

    Returns
    -------
    TensorNetwork
        The tree's tensors, then one a site tagged ``"DATA"``. Contracted with
        ``output_inds=[batch_ind]`` it gives each row's amplitude, neither
        normalised nor rescaled.
    """
    read_layout(tn)
    if batch_ind in tn.ind_map:
        raise ValueError(
            f"The tree has an index {batch_ind!r}: pick another batch_ind."
        )
    schema = schema_of(tn)
    codes = schema.encode(data).codes
    if codes.min() == MISSING:
        row, column = np.argwhere(codes == MISSING)[0]
        raise ValueError(
            f"Row {row}, column {tn.sites[column]!r} is missing, so the row has no "
            "amplitude. log_prob and nll_loss sum such cells out."
        )
    like = tn.arrays[0]
    network = qtn.TensorNetwork(tn.tensors)
    network.exponent = tn.exponent
    for i, (ind, tag) in enumerate(zip(tn.site_inds, tn.site_tags, strict=True)):
        if i in schema.bases:
            vectors = schema.bases[i][codes[:, i]].astype(dtype_of(like))
        else:
            vectors = kernels.one_hot(codes[:, i], tn.ind_size(ind), like).T
        network.add_tensor(
            qtn.Tensor(to_backend(vectors, like), (batch_ind, ind), (DATA_TAG, tag)),
            virtual=True,
        )
    return network


def amplitude_contraction_tree(
    tn: qtn.TensorNetworkGenVector, rows: int, *, batch_ind: str = "batch"
) -> ctg.ContractionTree:
    """The tree's own order for `amplitude_network`: from the sites inwards.

    Parameters
    ----------
    tn : BornTree
    rows : int
        The number of rows in the batch.
    batch_ind : str

    Returns
    -------
    cotengra.ContractionTree
        To pass as ``optimize=`` to the network's ``contract``.
    """
    layout = read_layout(tn)
    inputs = [t.inds for t in tn] + [(batch_ind, ind) for ind in tn.site_inds]
    message = {leaf: tn.num_tensors + leaf for leaf in range(layout.n_sites)}
    *joins, top = hang(layout.topology)
    path: list[tuple[int, int]] = []
    for out, a, b, node in joins:
        below = (a, b, top.b) if out == top.a else (a, b)
        edges = [edge for edge in below if edge in message]
        # The larger index first leaves the smaller intermediate.
        for edge in sorted(edges, key=lambda edge: -tn.ind_size(layout.inds[edge])):
            path.append((node, message[edge]))
            node = len(inputs) + len(path) - 1
        message[out] = node
    sizes = {**tn.ind_sizes(), batch_ind: rows}
    # cotengra contracts by einsum equations, which need one character an index.
    symbol = {ind: ctg.get_symbol(k) for k, ind in enumerate(sizes)}
    return ctg.ContractionTree.from_path(
        [tuple(symbol[ind] for ind in inds) for inds in inputs],
        (symbol[batch_ind],),
        {symbol[ind]: size for ind, size in sizes.items()},
        ssa_path=path,
    )
