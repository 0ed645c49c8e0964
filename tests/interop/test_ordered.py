"""A chain from a tree beside other networks: right, or refused."""

import pickle

import numpy as np
import pytest
import quimb.tensor as qtn
from dense_trees import assert_same_vector, dense, rough_tree

from quimb_att.tree.random import gaussian

TREE = rough_tree([2] * 6).normalize()
VECTOR = dense(TREE)
HAM = qtn.MPO_rand_herm(6, 2, seed=0)
PLAIN = qtn.MPS_rand_state(6, 2, dtype=complex, seed=0)
ORDER = [3, 1, 2, 0, 5, 4]


@pytest.mark.parametrize("sites", [range(6), "fedcba"])
def test_the_default_chain_keeps_the_sites_order(sites):
    tree = rough_tree([2] * 6, sites=list(sites)).normalize()
    mps, vector = tree.to_mps(), dense(tree).ravel()
    energy = np.vdot(vector, np.asarray(HAM.to_dense()) @ vector)
    assert mps.site_order == tuple(sites) and not mps.reordered
    assert mps.H @ HAM.apply(mps) == pytest.approx(energy)
    assert qtn.DMRG2(HAM, p0=mps).TN_energy ^ ... == pytest.approx(energy)
    assert mps.distance(tree) < 1e-6


@pytest.mark.parametrize("other", [TREE, PLAIN, TREE.to_mps(order=range(5, -1, -1))])
def test_what_matches_by_name_is_right(other):
    mps = pickle.loads(pickle.dumps(TREE.to_mps(order=ORDER)))
    theirs = dense(other, TREE.site_inds)
    product, distance = np.vdot(theirs, VECTOR), np.linalg.norm(theirs - VECTOR)
    found = [other.H @ mps, mps @ other.H, mps.overlap(other), (other.H & mps) ^ ...]
    assert found == pytest.approx([product] * 4)
    assert other.overlap(mps) == pytest.approx(product.conjugate())
    assert [mps.distance(other), other.distance(mps)] == pytest.approx(
        [distance] * 2, abs=1e-6
    )
    assert_same_vector(dense(TREE + mps), 2 * VECTOR)


@pytest.mark.parametrize(
    "call",
    [
        HAM.apply,
        lambda mps: mps.gate_with_mpo_(HAM),
        lambda mps: mps.gate_with_op_lazy_(HAM),
        lambda mps: qtn.DMRG2(HAM, p0=mps),
        lambda mps: qtn.expec_TN_1D(mps.H, HAM, mps),
        lambda mps: qtn.expec_TN_1D(mps.H, PLAIN),
        lambda mps: qtn.expec_TN_1D(PLAIN.H, mps),
        lambda mps: qtn.expec_TN_1D(mps.H, TREE.to_mps(order=range(5, -1, -1))),
        lambda mps: mps + PLAIN,
        lambda mps: PLAIN - mps,
        lambda mps: mps.overlap(rough_tree([2] * 6, sites="abcdef")),
    ],
)
def test_what_matches_by_position_is_refused(call):
    mps = TREE.to_mps(order=ORDER)
    with pytest.raises(ValueError):
        call(mps)
    assert_same_vector(mps.to_dense().ravel(), VECTOR.ravel())


def test_a_tree_whose_numbered_sites_are_out_of_place_gives_a_reordered_chain():
    with pytest.raises(ValueError, match="reordered"):
        HAM.apply(rough_tree([2] * 6, sites=ORDER).to_mps())


@pytest.mark.parametrize("contract", ["nonlocal", "swap+split"])
def test_a_reordered_chain_works_on_its_own_positions(contract):
    mps, gate = (
        TREE.to_mps(order=ORDER),
        gaussian((4, 4), complex, np.random.default_rng(0)),
    )
    plain = mps.by_position()
    assert_same_vector(dense(plain), VECTOR.transpose(ORDER))
    gated = mps.gate(gate, (0, 4), contract=contract)
    assert gated.reordered
    assert_same_vector(dense(gated), dense(plain.gate(gate, (0, 4))), 1e-5)
    assert mps.entropy(3) == pytest.approx(plain.entropy(3))
    z = np.diag([1.0, -1.0])
    assert mps.correlation(z, 0, 3) == pytest.approx(plain.correlation(z, 0, 3))


@pytest.mark.parametrize("inplace", [False, True])
def test_removing_a_site_gives_a_plain_chain_or_is_refused(inplace):
    mps = TREE.to_mps()
    _, rest = mps.measure(2, remove=True, outcome=1, inplace=inplace)
    expected = VECTOR[:, :, 1].ravel()
    assert_same_vector(rest.to_dense().ravel(), expected / np.linalg.norm(expected))
    assert (rest is mps) == inplace
    with pytest.raises(ValueError, match="by_position"):
        TREE.to_mps(order=ORDER).measure(2, remove=True, inplace=inplace)


def test_a_reordered_chain_traces_out_positions():
    matrix = np.moveaxis(VECTOR, [ORDER[1], ORDER[3]], [0, 1]).reshape(4, -1)
    mps = TREE.to_mps(order=ORDER)
    rho = np.asarray(mps.partial_trace_to_mpo([1, 3]).to_dense())
    assert np.allclose(abs(rho), abs(matrix @ matrix.conj().T))
    blocks = [0, 1], [3, 4]
    assert mps.logneg_subsys(*blocks) == pytest.approx(
        mps.by_position().logneg_subsys(*blocks)
    )
