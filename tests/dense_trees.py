"""Small trees, and their dense vectors as the truth to test against."""

import autoray as ar
import numpy as np
import quimb.tensor as qtn

from quimb_att import BornTree
from quimb_att.backends import to_host
from quimb_att.tree.network import build_network
from quimb_att.tree.random import gaussian, random_state
from quimb_att.tree.structures import fixed_topology

BACKENDS = ["numpy", "torch", "jax"]


def rough_tree(
    sizes, bond=3, *, structure="random", dtype="complex128", seed=0, sites=None
):
    """A tree that is neither canonical nor normalised."""
    rng = np.random.default_rng(seed)
    sites = range(len(sizes)) if sites is None else sites
    topology = fixed_topology(structure, sites, rng)
    tn = build_network(random_state(topology, sizes, bond, dtype, rng), sites)
    tn.apply_to_arrays(lambda array: array + 0.3 * gaussian(array.shape, dtype, rng))
    return BornTree.from_tn(tn)


def on_backend(tn, backend):
    tn = tn.copy()
    tn.apply_to_arrays(lambda array: ar.do("asarray", np.array(array), like=backend))
    return tn


def dense(tn, inds=None):
    """The network's array in double precision, with one axis an index."""
    plain = qtn.TensorNetwork(
        [qtn.Tensor(to_host(t.data).astype(complex), t.inds) for t in tn]
    )
    inds = tn.site_inds if inds is None else inds
    result = plain.contract(output_inds=inds, optimize="greedy", preserve_tensor=True)
    return result.data * 10.0 ** float(tn.exponent)


def assert_same_vector(actual, expected, tolerance=1e-9):
    assert np.shape(actual) == np.shape(expected)
    assert np.linalg.norm(actual - expected) <= tolerance * np.linalg.norm(expected)


def assert_tags_follow_sites(tn):
    for site in tn.sites:
        assert tn.tag_map[tn.site_tag(site)] == tn.ind_map[tn.site_ind(site)]


def schmidt_values(vector, axes):
    matrix = np.moveaxis(vector, axes, range(len(axes)))
    matrix = matrix.reshape(np.prod(matrix.shape[: len(axes)]), -1)
    return np.linalg.svd(matrix, compute_uv=False)
