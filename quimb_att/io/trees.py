"""A tree as a JSON header and three arrays, and back."""

import math
import re
import string

import numpy as np
import quimb.tensor as qtn

from ..backends import to_host
from ..data import serial
from ..tree.network import DTYPES, read_layout
from .registry import Arrays, Header, Packed

# A width such as "{:999999999}" in a file would make formatting exhaust memory.
_SAFE_FORMAT_SPEC = re.compile(r"[^{\d]*\d{0,3}[^{\d]*")


def _checked_id(template: str) -> str:
    for _, field, spec, _ in string.Formatter().parse(template):
        if field not in (None, "", "0") or not _SAFE_FORMAT_SPEC.fullmatch(spec or ""):
            raise ValueError(f"{template!r} is not a plain format for site names")
    return template


def pack_tree(tn: qtn.TensorNetworkGenVector) -> Packed:
    """Everything that defines a tree, ready for `write_archive`.

    Returns
    -------
    header : dict
        Sites, index and tag ids, bond names, each tensor's tags, the exponent.
    arrays : dict
        ``legs``, each tensor's indices as positions among the sites and then
        the bonds; ``sizes``, each index's size; and ``entries``, all tensors
        flattened, in the one dtype that holds them.
    """
    inds = read_layout(tn).inds
    position = {ind: edge for edge, ind in enumerate(inds)}
    entries = np.concatenate([to_host(t.data).ravel() for t in tn])
    entries = entries.astype(np.result_type(np.float32, entries.dtype), copy=False)
    if entries.dtype.name not in DTYPES:
        raise TypeError(f"Cannot save tensors of dtype {entries.dtype}.")
    sites = serial.dump(tuple(tn.sites))
    # A NumPy scalar comes back as Python's, which may print differently.
    site_tags = map(tn.site_tag_id.format, serial.load(sites))
    retag = dict(zip(tn.site_tags, site_tags, strict=True))
    header = {
        "sites": sites,
        "site_ind_id": _checked_id(tn.site_ind_id),
        "site_tag_id": _checked_id(tn.site_tag_id),
        "bonds": list(inds[tn.nsites :]),
        "tags": [[serial.dump(retag.get(tag, tag)) for tag in t.tags] for t in tn],
        "exponent": float(to_host(tn.exponent).real),
    }
    arrays = {
        "legs": np.array([[position[ind] for ind in t.inds] for t in tn], np.int32),
        "sizes": np.array([tn.ind_size(ind) for ind in inds], np.int32),
        "entries": entries,
    }
    return header, arrays


def unpack_tree(header: Header, arrays: Arrays) -> qtn.TensorNetworkGenVector:
    """The tree that `pack_tree` took apart, on NumPy. Other keys are ignored."""
    legs, sizes, entries = arrays["legs"], arrays["sizes"], arrays["entries"]
    tn = qtn.TensorNetworkGenVector.new(
        sites=tuple(map(serial.load, header["sites"])),
        site_ind_id=_checked_id(header["site_ind_id"]),
        site_tag_id=_checked_id(header["site_tag_id"]),
    )
    inds = (*tn.site_inds, *header["bonds"])
    if not all(isinstance(ind, str) for ind in inds) or len(set(inds)) != len(inds):
        raise ValueError("its indices do not have distinct names.")
    if sizes.shape != (len(inds),) or sizes.dtype.kind != "i" or sizes.min() < 1:
        raise ValueError("it does not give each index a positive size.")
    if legs.ndim != 2 or legs.dtype.kind != "i" or legs.shape[1] > 3 or legs.min() < 0:
        raise ValueError("its table of legs is malformed.")
    if entries.dtype.name not in DTYPES:
        raise ValueError(f"its entries have dtype {entries.dtype}.")
    shapes = sizes[legs].tolist()
    counts = [math.prod(shape) for shape in shapes]
    if entries.shape != (sum(counts),):
        raise ValueError(f"it has {entries.size} entries, not {sum(counts)}.")
    if len(header["tags"]) != len(legs):
        raise ValueError("it does not give each tensor a list of tags.")
    blocks = np.split(entries, np.cumsum(counts[:-1], dtype=int))
    for edges, shape, block, tags in zip(
        legs.tolist(), shapes, blocks, header["tags"], strict=True
    ):
        names = [inds[edge] for edge in edges]
        tensor = qtn.Tensor(block.reshape(shape), names, list(map(serial.load, tags)))
        tn.add_tensor(tensor, virtual=True)
    tn.exponent = float(header["exponent"])
    if math.isnan(tn.exponent):
        raise ValueError("its exponent is not a number.")
    read_layout(tn)
    return tn
