"""The named models, each a choice of parts for `GTN`.

Every function passes its other options, such as ``features``, ``channels`` and
``seed``, on to `GTN`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import quimb.tensor as qtn

from ..backends import to_host
from .boltzmann import Boltzmann
from .custom import Custom
from .inputs import as_columns
from .model import GTN
from .paths import Routes
from .plaquettes import LinearHead, Plaquettes
from .strings import Strings
from .tree import Tree
from .wiring import LABEL_IND

Shape = int | Sequence[int]


def mps(
    shape: Shape,
    n_classes: int,
    bond_dim: int = 10,
    *,
    share: str | None = None,
    **options: Any,
) -> GTN:
    """A matrix product state, which snakes through a grid. See `GTN` for options."""
    return sbs(shape, n_classes, bond_dim, strings="chain", share=share, **options)


def sbs(
    shape: Shape,
    n_classes: int,
    bond_dim: int = 10,
    *,
    strings: Routes = "snakes",
    share: str | None = None,
    **options: Any,
) -> GTN:
    """A string-bond state.

    `Strings` explains ``strings`` and ``share``, and `GTN` the other options.
    """
    return GTN(shape, n_classes, Strings(strings, bond_dim, share), **options)


def eps(
    shape: Shape,
    n_classes: int,
    bond_dim: int = 10,
    *,
    strings: Routes | None = "snakes",
    out_dim: int = 4,
    shared: bool = True,
    **options: Any,
) -> GTN:
    """Overlapping 2 x 2 plaquettes, then strings, or a linear layer if None."""
    head = LinearHead() if strings is None else Strings(strings, bond_dim)
    return GTN(shape, n_classes, head, layers=[Plaquettes(out_dim, shared)], **options)


def ttn(
    tree: qtn.TensorNetworkGenVector, n_classes: int, bond_dim: int = 10, **options: Any
) -> GTN:
    """A tree classifier, shaped like a `BornTree` and with inputs in its order."""
    head = Tree.from_tn(tree, bond_dim)
    model = GTN(options.pop("shape", tree.nsites), n_classes, head, **options)
    if model.architecture.space.dim == 1:
        model.columns = as_columns(tree.sites)
    return model


def rbm(shape: Shape, n_classes: int, hidden: int = 256, **options: Any) -> GTN:
    """The supervised restricted Boltzmann machine."""
    return GTN(shape, n_classes, Boltzmann(hidden), **options)


def from_network(
    tn: qtn.TensorNetwork,
    shape: Shape,
    *,
    shared_tags: Sequence[str] = (),
    site_ind_id: str = "k{}",
    **options: Any,
) -> GTN:
    """A model with the geometry and starting weights of any quimb network.

    Parameters
    ----------
    tn : TensorNetwork
        It has an index named ``"label"``. Every tensor that holds the index of
        a site gets its own copy of that site's feature vector.
    shape : int or tuple of int
    shared_tags : sequence of str
        Tensors with one of these tags share the weights of the first of them.
    site_ind_id : str
        The name of each site's index, by its number.
    """
    sites = {site_ind_id.format(i): i for i in range(np.prod(shape))}
    tags = [shared_tags] if isinstance(shared_tags, str) else list(shared_tags)
    head, arrays = Custom.from_tn(tn, sites, tags)
    model = GTN(shape, tn.ind_size(LABEL_IND), head, **options)
    spread_exponent = 10.0 ** (tn.exponent / tn.num_tensors)
    for i, array in enumerate(map(to_host, arrays)):
        if np.iscomplexobj(array) or not np.isfinite(array).all():
            raise ValueError("The network's tensors must be real and finite.")
        model.params[f"head_tensor{i}"] = np.array(array * spread_exponent, model.dtype)
    return model
