"""Ground states, against exact diagonalisation."""

import itertools

import numpy as np
import pytest
import quimb as qu
import quimb.tensor as qtn
from hypothesis import given, settings
from hypothesis import strategies as st
from quantum_states import unit_vector
from scipy import sparse
from scipy.sparse.linalg import eigsh

import quimb_att as att
from quimb_att.search.walk import Walk

HEISENBERG = qu.ham_heis(2).real


def matrix_of(terms, sizes):
    """The sparse sum, by the digits of each basis state."""
    states, total = np.arange(np.prod(sizes)).reshape(sizes), 0
    for where, term in terms.items():
        rows = np.moveaxis(states, where, range(len(where))).reshape(-1)
        size = int(np.size(term) ** 0.5)
        block = sparse.kron(
            np.reshape(term, (size, size)), sparse.eye_array(len(rows) // size)
        )
        block = block.tocoo()
        entries = block.data, (rows[block.row], rows[block.col])
        total += sparse.csr_array(entries, (len(rows),) * 2)
    return total


def lowest(matrix):
    if matrix.shape[0] < 200:
        return np.linalg.eigvalsh(matrix.toarray())[0]
    return eigsh(matrix, 1, which="SA", rng=0)[0][0]


def random_terms(sizes, complex_terms, rng):
    n, terms = len(sizes), {}
    groups = [rng.choice(n, min(n, rng.integers(1, 4)), False) for _ in range(2 * n)]
    for where in [*map(tuple, groups), *((i,) for i in range(n))]:
        shape = [sizes[i] for i in where]
        term = rng.normal(size=(2, np.prod(shape), np.prod(shape)))
        term = term[0] + 1j * term[1] if complex_terms else term[0]
        terms[where] = (term + term.conj().T).reshape(shape * 2)
    return terms


def check(ham, matrix, **options):
    dmrg = att.TreeDMRG(ham, seed=0, **{"bond_dims": 64} | options)
    assert dmrg.solve(1e-11)
    vector = unit_vector(dmrg.state)
    assert dmrg.energy == pytest.approx(lowest(matrix), rel=1e-8)
    assert dmrg.energy == pytest.approx(np.vdot(vector, matrix @ vector).real)
    return dmrg


@settings(max_examples=15)
@given(
    st.lists(st.sampled_from([2, 2, 3]), min_size=1, max_size=7),
    st.booleans(),
    st.integers(0, 99),
)
def test_random_terms_give_the_exact_energy(sizes, complex_terms, seed):
    terms = random_terms(sizes, complex_terms, np.random.default_rng(seed))
    assert check(terms, matrix_of(terms, sizes)).variance < 1e-5


def test_twelve_sites_give_the_exact_energy():
    terms = random_terms([2] * 12, False, np.random.default_rng(0))
    check(terms, matrix_of(terms, [2] * 12))


@given(st.integers(1, 7), st.booleans(), st.integers(0, 99))
def test_any_states_energy_and_variance(n, complex_terms, seed):
    terms = random_terms([2] * n, complex_terms, np.random.default_rng(seed))
    start = att.BornTree.rand(n, 3, dtype="complex128", seed=seed)
    vector, dmrg = unit_vector(start), att.TreeDMRG(terms, bond_dims=3, p0=start)
    image = matrix_of(terms, [2] * n) @ vector
    energy = np.vdot(vector, image).real
    assert dmrg.energy == pytest.approx(energy)
    assert dmrg.variance == pytest.approx(np.vdot(image, image).real - energy**2)


@pytest.mark.parametrize(
    "mpo",
    [
        qtn.MPO_ham_heis(7, j=(1, 0.5, 0.2), bz=0.3),
        qtn.MPO_ham_heis(6, cyclic=True),
        qtn.MPO_ham_heis(4, S=1),
        qtn.MPO_rand_herm(4, 2, dtype="complex128", seed=0),
    ],
)
def test_an_mpo(mpo):
    check(mpo, sparse.csr_array(mpo.to_dense()))


def test_local_hamiltonians_keep_their_sites():
    check(qtn.ham_1d_heis(7, bz=0.2), qu.ham_heis(7, b=0.2, sparse=True))
    grid = check(qtn.ham_2d_heis(2, 3), qu.ham_heis_2D(2, 3, sparse=True))
    assert grid.state.sites == tuple(itertools.product(range(2), range(3)))


def test_a_product_start_does_not_trap_it():
    terms = {(i, (i + 3) % 8): HEISENBERG for i in range(8)}
    start = qtn.MPS_neel_state(8)
    check(terms, matrix_of(terms, [2] * 8), p0=start)
    check(terms, matrix_of(terms, [2] * 8), p0=start, rewire=False)


def test_rewiring_finds_distant_singlets():
    terms = {(i, i + 5): HEISENBERG for i in range(5)}
    start = att.BornTree.rand(10, 4, structure="chain", seed=0)
    for rewire in True, False:
        dmrg = att.TreeDMRG(terms, bond_dims=8, p0=start, rewire=rewire, seed=0)
        dmrg.solve()
        # The chain's middle bond would need 32 directions.
        assert (dmrg.energy == pytest.approx(-0.75 * 5)) == rewire


def test_limits_and_an_interrupt_keep_the_progress(monkeypatch):
    dmrg = att.TreeDMRG(qtn.ham_1d_heis(10), bond_dims=32, seed=0)
    assert not dmrg.solve(max_sweeps=1)
    assert (dmrg.stop_reason, len(dmrg.energies)) == ("max_sweeps", 1)
    before, step, calls = dmrg.energy, Walk.step, itertools.count()

    def interrupted(*arguments):
        if next(calls) == 9:
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(Walk, "step", interrupted)
    assert not dmrg.solve()
    assert dmrg.stop_reason == "interrupt"
    assert dmrg.energy <= before
    assert dmrg.solve()
    assert dmrg.energy == pytest.approx(lowest(qu.ham_heis(10, sparse=True)))


@pytest.mark.parametrize(
    ("ham", "message"),
    [
        ({(0, 1): np.triu(np.ones((4, 4)))}, "not Hermitian"),
        ({(0, 0): HEISENBERG}, "distinct sites"),
        ({(0, 1): np.eye(5)}, "shape"),
        ({(0, 1): np.nan * HEISENBERG}, "finite"),
    ],
)
def test_a_bad_hamiltonian_is_refused(ham, message):
    with pytest.raises(ValueError, match=message):
        att.TreeDMRG(ham, bond_dims=4)
