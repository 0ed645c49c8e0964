"""Calls that come naturally to an analyst or a physicist."""

import numpy as np
import pandas as pd
import pytest
import quimb as qu
from numpy.testing import assert_allclose, assert_array_equal

import quimb_att as att


@pytest.fixture(scope="module")
def orders():
    rng = np.random.default_rng(0)
    count = rng.integers(1, 7, 400)
    frame = pd.DataFrame(
        {
            "count": count,
            "total": count * rng.normal(6, 0.2, 400),
            "day": pd.Timestamp("2024")
            + pd.to_timedelta(rng.integers(91, size=400), "D"),
            "shop": rng.choice(["a", "b"], 400),
        }
    )
    return frame, att.BornTree.from_data(frame, seed=0).optimize(frame, seed=0)


def test_a_new_count_is_answered_as_the_nearest_known_one(orders):
    frame, tn = orders
    totals = tn.impute(pd.DataFrame({"count": [6, 7, 0]}), method="mean").total
    assert_allclose(totals, [36, 36, 6], atol=3)
    regressor = att.BornTreeRegressor(n_trees=1, random_state=0)
    regressor.fit(frame[["count", "shop"]], frame.total)
    with pytest.warns(UserWarning, match="far outside"):
        found = regressor.predict(pd.DataFrame({"count": [6, 7, 20]}))
    assert_allclose(found, 36, atol=3)
    with pytest.warns(UserWarning, match=r"lacks the features \['count'\].*'items'"):
        regressor.predict(pd.DataFrame({"items": [3], "shop": ["a"]}))


def test_a_month_stands_for_all_its_days(orders):
    _, tn = orders
    days = tn.probability({"day": slice("2024-02-01", "2024-02-29")})
    assert tn.probability({"day": "2024-02"}) == pytest.approx(days)
    assert tn.probability({"day": {"2024-02", "2024-03-01"}}) == pytest.approx(
        days + tn.probability({"day": "2024-03-01"})
    )
    drawn = tn.sample(100, given={"day": "2024-02"}, seed=0).day
    assert set(drawn.dt.month) == {2} and drawn.nunique() > 15


def test_a_probability_takes_a_condition(orders):
    _, tn = orders
    for known in ({"total": slice(10, 20)}, {"total": 12.3}):
        table = tn.marginal("count", given=known)
        assert tn.probability({"count": {2, 3}}, known) == pytest.approx(
            table[1:3].sum()
        )
    assert tn.probability(given={"shop": "a"}) == tn.probability({"shop": "a"})
    with pytest.raises(ValueError, match="in both"):
        tn.probability({"count": 1}, given={"count": {1, 2}})


@pytest.mark.parametrize("ends", [(10, 20), pd.Interval(10, 20)])
def test_two_ends_are_no_set(orders, ends):
    with pytest.raises(ValueError, match="slice"):
        orders[1].probability({"total": ends})


def test_outcomes_of_all_ones_are_read_as_the_others_are():
    ones, signs = att.Shots([[1, 1]], "Z"), att.Shots([[1, -1]], "X")
    bits = att.Shots([[0, 1]], "Y")
    assert_array_equal(att.Shots.joined([ones, signs]).outcomes, [[0, 0], [0, 1]])
    assert_array_equal(att.Shots.joined([ones, bits]).outcomes, [[1, 1], [0, 1]])
    assert_array_equal(att.Shots.joined([signs, bits]).outcomes, [[0, 1], [0, 1]])
    assert_array_equal(att.Shots([[1, 1]], "Z", eigenvalues=True).outcomes, [[0, 0]])
    down = att.Shots([[-1, -1], [1, -1]], "Z")[:1]
    assert_array_equal(att.Shots.joined([down, signs]).outcomes, [[1, 1], [0, 1]])
    with pytest.raises(ValueError, match="could be either"):
        att.Shots.joined([ones, signs, bits])


def test_a_tree_of_spins_scores_its_own_shots_and_refuses_the_other_sign():
    spins = np.where(np.random.default_rng(0).random((200, 3)) < 0.9, 1, -1)
    tn = att.BornTree.from_data(spins, seed=0)
    shots = tn.sample(50, bases="Z", seed=0)
    assert shots.outcomes.mean() > 0.8
    assert tn.nll(shots) == pytest.approx(tn.nll(2 * shots.outcomes - 1))
    for bases in ("ZZZ", "XZZ"):
        with pytest.raises(ValueError, match="learned spins"):
            tn.nll(att.Shots(spins, bases))


@pytest.mark.parametrize(
    ("call", "remedy"),
    [
        (lambda: att.BornTree.from_data([att.Shots(["01"], "X")] * 2), "joined"),
        (lambda: att.BornTree.from_data({"XX": {"01": 3}}), "joined"),
        (lambda: att.Shots(["01"], [qu.pauli("X"), qu.pauli("Z")]), "pass 'X'"),
        (lambda: att.BornTree.rand(3, 2).overlap(np.ones(8)), "Dense1D"),
    ],
)
def test_a_slip_names_its_remedy(call, remedy):
    with pytest.raises((TypeError, ValueError), match=remedy):
        call()


def test_observables_and_entropies_need_no_options():
    tn = 3 * att.BornTree.rand(7, 3, dtype="complex128", seed=0)
    ket, dims = tn.to_dense() / tn.norm(), [2] * 7
    density, xy = qu.ptr(ket, dims, [1, 4]), qu.pauli("X") & qu.pauli("Y")
    assert_allclose(tn.partial_trace([1, 4]), density, atol=1e-10)
    assert tn.local_expectation(xy, (1, 4)) == pytest.approx(qu.expec(density, xy))
    assert tn.compute_local_expectation({(1, 4): xy}) == pytest.approx(
        qu.expec(density, xy)
    )
    for region in ([0], [0, 1, 2], [1, 3, 4, 6]):
        truth = qu.entropy(qu.ptr(ket, dims, region))
        assert tn.entropy(region) == pytest.approx(truth)


def test_a_search_goes_on_at_the_bond_that_is_set():
    terms = {(i, i + 1): qu.ham_heis(2) for i in range(5)}
    dmrg = att.TreeDMRG(terms, bond_dims=2, seed=0)
    dmrg.solve()
    dmrg.bond_dims = 8
    dmrg.solve()
    assert dmrg.energy == pytest.approx(qu.groundenergy(qu.ham_heis(6)))


@pytest.mark.parametrize("option", ["fix", "pos"])
def test_sites_are_drawn_at_their_points(option):
    tn = att.BornTree.rand(6, 2, seed=0)
    points = np.array([(i % 3, i // 3) for i in range(6)])
    pos = tn.draw(get="pos", **{option: dict(enumerate(map(tuple, points)))})
    drawn = np.array([pos[ind] for ind in tn.site_inds])
    assert_allclose(np.corrcoef(drawn.T, points.T).diagonal(2), 1, atol=1e-6)
