"""The negative log-likelihood as a differentiable function of a tree."""

import numbers
from collections.abc import Sequence
from typing import Any

import autoray as ar
import numpy as np
import quimb.tensor as qtn

from ..backends import Array, is_tracked, to_backend, to_host
from ..data import MISSING, Reader, Schema
from ..data.bitstrings import with_tally
from ..tree.network import read_layout
from .autodiff import Tables, log_prob_function
from .batching import schedule
from .snapshot import schema_of

_INVALID = -3


def nll_loss(
    tn: qtn.TensorNetworkGenVector,
    data: Any,
    *,
    states: bool = False,
    missing: bool | None = None,
) -> Any:
    """The mean negative log-likelihood, for autograd, torch and jax.

    The tree need not be canonical or normalised. Tensors at one depth are
    contracted together, and every message is rescaled.

    Parameters
    ----------
    tn : BornTree
        With arrays of any of these backends, real or complex.
    data : array or frame, shape (rows, sites)
        As for ``tn.nll``. It may be traced by jax, so that one compilation
        serves every minibatch of a shape. Traced values cannot be checked:
        one that the tree does not know makes the loss infinite.
    states : bool
        Whether ``data`` holds states, with -1 for missing, as in
        ``tn.schema.encode(data).codes``. They stay on their device. The loss
        then leaves out the constant that continuous columns add.
    missing : bool, optional
        Whether to sum out missing cells, at ``bond`` times the cost or more.
        By default it is done when needed, but traced data must ask for it.

    Returns
    -------
    scalar
        Real, on the backend of ``tn``, and equal to ``tn.nll(data)``.
    """
    layout = read_layout(tn)
    arrays, bases = tn.arrays, schema_of(tn).bases
    traced = ar.infer_backend(data) == "jax" and is_tracked(data)
    backend = "jax" if traced else ar.infer_backend_multi(*arrays)
    offset = 0.0
    if states or traced:
        codes = data if hasattr(data, "shape") else np.asarray(data)
        if len(codes.shape) != 2 or codes.shape[1] != tn.nsites or not codes.shape[0]:
            raise ValueError(
                f"Data must have shape (rows, {tn.nsites}), not {tuple(codes.shape)}."
            )
        if not states:
            codes = _traced_states(schema_of(tn), codes)
    else:
        schema = schema_of(tn)
        codes, log_density = (reader := Reader(schema, data))[:]
        if log_density is not None:
            offset = float(log_density.mean())
        if reader.tables:
            bases, arrays = reader.tables, [array + 0j for array in arrays]
        if schema.holds_tally(data):
            codes = np.repeat(codes, with_tally(data, None, None)[1].astype(int), 0)
    if not traced and not (backend == ar.infer_backend(codes) == "torch"):
        codes = to_host(codes)
        if states:
            _check_states(tn, codes)
        if missing is False and codes.min() == MISSING:
            raise ValueError("The data has missing cells, but missing=False.")
        codes = codes.astype(np.int32)
    if missing is None:
        missing = not traced and bool((codes == MISSING).any())
    if backend == "torch" and isinstance(codes, np.ndarray):
        codes = to_backend(codes, arrays[0])

    shapes, loops = tuple(tuple(a.shape) for a in arrays), backend == "jax"
    # A compiled loop has no calls to save, and a fold's state cannot be half missing.
    plan = schedule(layout, shapes, loops=loops, fold=not (loops or missing or bases))
    tables = Tables.of(bases, tn.nsites) if bases else None
    if tables and backend == "torch":
        tables = Tables(*(to_backend(part, arrays[0]) for part in tables))
    with np.errstate(divide="ignore"):
        log_probs = log_prob_function(plan, backend, missing)(arrays, codes, tables)
    return -ar.do("mean", log_probs, like=backend) - offset


def _check_states(tn: qtn.TensorNetworkGenVector, codes: np.ndarray) -> None:
    sizes = np.array(schema_of(tn).sizes)
    bad = ~((codes >= MISSING) & (codes < sizes) & (codes == np.round(codes)))
    if bad.any():
        row, column = np.argwhere(bad)[0]
        raise ValueError(
            f"Row {row}, column {column}: {codes[row, column]} is not one of the "
            f"site's {sizes[column]} states, or -1 for missing."
        )


def _traced_states(schema: Schema, values: Array) -> Array:
    """What ``schema.encode`` does, for numbers that jax is tracing."""
    floats = ar.get_dtype_name(values).removeprefix("b").startswith("float")
    wide = values.dtype.itemsize == 8
    dtype = np.dtype(f"{'float' if floats else 'int'}{64 if wide else 32}")
    labels = [schema.labels(site) for site in schema.sites]
    table = np.zeros((len(labels), max(map(len, labels))), dtype)
    lookup = np.full(table.shape, _INVALID, np.int32)
    for position, (site, names) in enumerate(zip(schema.sites, labels, strict=True)):
        numeric = all(isinstance(name, numbers.Real | np.bool_) for name in names)
        if not (
            numeric
            and position not in schema.bins
            and len(names) <= schema.sizes[position]
            and _fit(names, dtype)
        ):
            raise ValueError(
                f"Traced {values.dtype} data cannot hold the values of the column "
                f"{site!r}. Pass tn.schema.encode(data).codes, with states=True."
            )
        for k, name in enumerate(names):
            if floats or name == int(name):
                table[position, k] = name
                lookup[position, k] = schema.columns[position].state(site, name)
    xp = ar.get_namespace(like="jax")
    matches = values.astype(dtype)[:, :, None] == table
    codes = xp.where(matches, lookup, _INVALID).max(axis=2)
    return xp.where(xp.isnan(values), MISSING, codes)


def _fit(labels: Sequence[Any], dtype: np.dtype) -> bool:
    """Whether whole labels are exact in ``dtype``, and the others stay distinct."""
    if dtype.kind == "i":
        return np.iinfo(dtype).min <= min(labels) and max(labels) <= np.iinfo(dtype).max
    with np.errstate(over="ignore"):
        held = np.array(labels, dtype).tolist()
    pairs = zip(labels, held, strict=True)
    return len(set(held)) == len(held) and all(a == b or a % 1 for a, b in pairs)
