import itertools

import numpy as np
import pytest
import quimb.tensor as qtn
from enumeration import (
    conditioned,
    dense_table,
    entropy,
    every_row,
    models,
    observed,
    seeds,
    skewed_tree,
    summed_to,
    trees,
)
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chisquare

import quimb_att as att
from quimb_att.inference.gibbs import redraw
from quimb_att.inference.snapshot import rooted_form

SIZES = [2, 3, 2, 2, 4, 2]


def rows_with_holes(shape, rng, count=12):
    rows = rng.integers(shape, size=(count, len(shape))).astype(float)
    rows[rng.random(rows.shape) < rng.random((count, 1))] = np.nan
    return rows


def some_evidence(shape, rng):
    return observed(rows_with_holes(shape, rng, 1)[0])


def assert_drawn_from(rows, table):
    counts = np.bincount(
        np.ravel_multi_index(rows.T.astype(int), table.shape), minlength=table.size
    )
    expected = table.ravel() / table.sum() * len(rows)
    assert not counts[expected == 0].any()
    common = expected >= 5
    counts, expected = (
        np.append(x[common], x[~common].sum()) for x in (counts, expected)
    )
    assert chisquare(counts[expected > 0], expected[expected > 0]).pvalue > 1e-3


@pytest.fixture(params=["float32", "complex128", "mixture"])
def model(request):
    if request.param != "mixture":
        return skewed_tree(SIZES, 4, "random", request.param, 1)
    members = [skewed_tree(SIZES, 3, s, "complex128", 2) for s in ("chain", "random")]
    return att.BornMixture(members, [0.3, 0.7])


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64", "complex128"])
def test_twelve_sites_against_the_dense_vector(dtype):
    tn = skewed_tree([2, 3] + [2] * 9 + [3], 5, "random", dtype, 0)
    table = dense_table(tn)
    probabilities = np.exp(tn.log_prob(every_row(table.shape)))
    eps = float(np.finfo(dtype).eps)
    assert probabilities.sum() == pytest.approx(1, abs=100 * eps)
    assert_allclose(probabilities, table.ravel(), atol=100 * eps * table.max())


@given(models(), seeds)
def test_missing_cells_are_summed_out(model, seed):
    table = dense_table(model)
    rows = rows_with_holes(table.shape, np.random.default_rng(seed))
    expected = [np.log(conditioned(table, observed(row)).sum()) for row in rows]
    assert_allclose(model.log_prob(rows), expected, atol=1e-8)
    assert model.nll(rows) == pytest.approx(-np.mean(expected), abs=1e-8)


@given(models(), seeds)
def test_conditional_log_prob(model, seed):
    table, rng = dense_table(model), np.random.default_rng(seed)
    rows = rows_with_holes(table.shape, rng)
    evidence = some_evidence(table.shape, rng)
    joint = [conditioned(table, observed(row)) for row in rows]
    own = [{s: v for s, v in observed(row).items() if s in evidence} for row in rows]
    expected = [
        j.sum() / conditioned(table, o).sum() for j, o in zip(joint, own, strict=True)
    ]
    assert_allclose(
        np.exp(model.log_prob(rows, given=list(evidence))), expected, atol=1e-9
    )
    expected = [conditioned(j, evidence).sum() for j in joint] / conditioned(
        table, evidence
    ).sum()
    assert_allclose(np.exp(model.log_prob(rows, given=evidence)), expected, atol=1e-9)


@given(models(), seeds)
def test_marginal(model, seed):
    table, rng = dense_table(model), np.random.default_rng(seed)
    sites = rng.permutation(table.ndim)[: rng.integers(table.ndim + 1)].tolist()
    for evidence in ({}, some_evidence(table.shape, rng)):
        expected = summed_to(conditioned(table, evidence), sites)
        found = model.marginal(sites, given=evidence)
        assert_allclose(found, expected / expected.sum(), atol=1e-10)


def test_a_table_over_every_site_is_the_dense_one():
    tn = skewed_tree([2] * 12, 4, "chain", "complex128", 0)
    assert_allclose(tn.marginal(range(12)), dense_table(tn), atol=1e-14)


@given(models(), seeds)
def test_posteriors_and_modes(model, seed):
    table = dense_table(model)
    rows = rows_with_holes(table.shape, np.random.default_rng(seed))
    posteriors, modes = model.posteriors(rows), model.impute(rows, method="mode")
    for index, row in enumerate(rows):
        joint = conditioned(table, observed(row))
        for site in range(table.ndim):
            expected = summed_to(joint, [site]) / joint.sum()
            assert_allclose(posteriors[site][index], expected, atol=1e-8)
            assert modes[index, site] == expected.argmax()


@given(models())
def test_pairwise_mutual_information(model):
    table, found = dense_table(model), model.pairwise_mutual_information()
    single = [entropy(summed_to(table, [site])) for site in range(table.ndim)]
    for a, b in np.ndindex(found.shape):
        expected = single[a] + single[b] - entropy(summed_to(table, {a, b}))
        assert found[a, b] == pytest.approx(expected, abs=1e-9)


@given(trees(), seeds)
def test_bond_information_and_its_bounds(tn, seed):
    table = dense_table(tn)
    rows = tn.sample(20, seed=seed)
    on_rows, entropies = tn.bond_mutual_information(rows), tn.entanglement_entropy()
    assert set(on_rows) == set(entropies) == set(tn.inner_inds())
    for bond, cut in tn.bipartitions().items():
        sides = [sorted(side) for side in cut]
        parts = [summed_to(table, side) for side in sides]
        apart = np.prod(
            [p[tuple(rows[:, s].T)] for p, s in zip(parts, sides, strict=True)], 0
        )
        expected = np.log(table[tuple(rows.T)] / apart).mean()
        assert on_rows[bond] == pytest.approx(expected, abs=1e-8)
        matrix = tn.to_dense(*([tn.site_ind(site) for site in side] for side in sides))
        weights = np.linalg.svd(matrix, compute_uv=False) ** 2
        assert entropies[bond] == pytest.approx(
            entropy(weights / weights.sum()), abs=1e-9
        )
        exact = sum(map(entropy, parts)) - entropy(table)
        assert exact - 1e-9 <= entropies[bond] <= np.log(tn.ind_size(bond)) + 1e-9


def test_monte_carlo_information_is_within_its_error():
    tn = skewed_tree(SIZES, 4, "chain", "complex128", 3)
    table = dense_table(tn)
    means, errors = tn.bond_mutual_information(return_error=True, seed=0)
    for bond, cut in tn.bipartitions().items():
        exact = sum(entropy(summed_to(table, side)) for side in cut) - entropy(table)
        assert abs(means[bond] - exact) < 4 * errors[bond] < 0.05


@pytest.mark.parametrize("evidence", [None, {1: 2}, {0: 1, 4: 0, 5: 1}])
def test_samples_pass_chi_squared(model, evidence):
    rows = model.sample(40_000, given=evidence, seed=0)
    assert_drawn_from(rows, conditioned(dense_table(model), evidence or {}))
    assert_array_equal(rows, model.sample(40_000, given=evidence, seed=0))


def test_each_row_is_imputed_from_its_own_conditional(model):
    nan = np.nan
    patterns = np.array(
        [[nan, 2, nan, nan, nan, 1], [0, nan, nan, 1, nan, nan], [1, 0, 1, 1, 3, 0]]
    )
    rows = np.tile(patterns, (8000, 1))
    filled = model.impute(rows, seed=0)
    assert_array_equal(rows[:3], patterns)
    assert (filled[2::3] == patterns[2]).all()
    for index in (0, 1):
        table = conditioned(dense_table(model), observed(patterns[index]))
        assert_drawn_from(filled[index::3], table)


def test_gibbs_passes_reach_the_exact_conditional():
    tn, rng = skewed_tree(SIZES, 3, "random", "complex128", 4), np.random.default_rng(0)
    codes = np.ones((20_000, 6), np.int16)
    holes = np.broadcast_to(np.array([1, 1, 0, 1, 1, 0], bool), codes.shape)
    for _ in range(15):
        codes = redraw(rooted_form(tn), codes, holes, rng)
    assert_drawn_from(codes, conditioned(dense_table(tn), {2: 1, 5: 1}))


def test_conditioning_on_a_continuous_column_leaves_out_its_density():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=500)
    data = np.column_stack([labels, 100 * rng.normal(labels)])
    tn = att.BornTree.from_data(data, seed=0).optimize(data, seed=0)
    rows = [[0, 12.5], [1, 12.5]]
    for evidence in ([1], {1: 12.5}):
        assert np.exp(tn.log_prob(rows, given=evidence)).sum() == pytest.approx(1)


@pytest.mark.parametrize("n", [1, 2, 3])
def test_the_smallest_trees_sample(n):
    tn = att.BornTree.rand(n, 2, phys_dim=3, seed=0)
    assert_drawn_from(tn.sample(5000, seed=0), dense_table(tn))
    assert tn.sample(0).shape == (0, n)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_impossible_evidence_is_an_error(dtype):
    ghz = att.BornTree.from_tn(qtn.MPS_ghz_state(6, dtype=dtype)).canonize(2)
    clash = {0: 0, 5: 1}
    rows = [[0, None, None, None, None, 0], [0, None, None, None, None, 1]]
    for query in (
        lambda: ghz.sample(1, given=clash),
        lambda: ghz.marginal([2], given=clash),
        lambda: ghz.log_prob(rows, given=[0, 5]),
        lambda: ghz.impute(rows),
        lambda: ghz.posteriors(rows),
    ):
        with pytest.raises(ValueError, match="impossible"):
            query()
    assert_allclose(np.exp(ghz.log_prob(rows)), [0.5, 0], atol=1e-6)


def test_bad_questions_say_what_is_wrong():
    tn = att.BornTree.rand(40, 2, seed=0)
    with pytest.raises(ValueError, match="too large"):
        tn.marginal(range(40))
    with pytest.raises(ValueError, match="77"):
        tn.marginal([77])
    with pytest.raises(ValueError, match="twice"):
        tn.marginal([1, 1])
    with pytest.raises(ValueError, match="5"):
        tn.sample(1, given={3: 5})
    with pytest.raises(ValueError, match="integer"):
        tn.sample(2.5)
    with pytest.raises(ValueError, match="GB"):
        tn.sample(10**12)


def test_queries_leave_the_tree_alone_and_see_every_edit():
    tn = skewed_tree(SIZES, 3, "random", "complex128", 0)
    before = [(t.inds, t.data, t.data.copy()) for t in tn]
    rows = rows_with_holes(SIZES, np.random.default_rng(0))
    (
        tn.log_prob(rows),
        tn.impute(rows),
        tn.sample(3, given={0: 1}),
        tn.marginal(range(6)),
    )
    tn.bond_mutual_information(rows), tn.entanglement_entropy()
    for tensor, (inds, array, values) in zip(tn, before, strict=True):
        assert tensor.inds == inds and tensor.data is array
        assert_array_equal(array, values)
    tn.tensors[1].data[0, 0, 0] += 1
    assert_allclose(np.exp(tn.log_prob(every_row(SIZES))), dense_table(tn).ravel())


def test_a_chain_of_2500_sites_in_single_precision():
    tn = att.BornTree.rand(2500, 3, structure="chain", dtype="float32", seed=0)
    rows = tn.sample(4, seed=0)
    exact = tn.astype("float64").log_prob(rows)
    assert exact.max() < -1000
    assert_allclose(tn.log_prob(rows), exact, rtol=1e-5)
    assert np.isfinite(list(tn.bond_mutual_information(rows).values())).all()
    holes = np.where(np.arange(2500) % 3, rows, np.nan)
    assert (tn.log_prob(holes) > exact).all()
    assert np.isfinite(tn.log_prob(tn.impute(holes, seed=0))).all()
    assert np.isfinite(tn.optimize(rows, max_sweeps=1, seed=0).nll(rows))


def noisy_copies(flip, dtype, n=6):
    """A Markov chain in which a bit differs from the last with this amplitude."""
    link = np.einsum("ab,bs->abs", [[1, flip], [flip, 1]], np.eye(2)).astype(dtype)
    arrays = [np.eye(2, dtype=dtype), *[link] * (n - 2), link.sum(1)]
    return att.BornTree.from_tn(qtn.MatrixProductState(arrays))


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("flip", [1e-4, 1e-8, 1e-11])
@pytest.mark.parametrize("mixed", [False, True])
def test_very_unlikely_evidence_is_answered_rightly(flip, dtype, mixed):
    model = noisy_copies(flip, dtype)
    if mixed:
        model = att.BornMixture([model, noisy_copies(flip / 2, dtype)])
    row = np.array([0, np.nan, np.nan, 1, np.nan, 1])
    evidence = observed(row)
    joint = conditioned(dense_table(model), evidence)
    expected = summed_to(joint, [1]) / joint.sum()
    assert model.log_prob(row)[0] == pytest.approx(np.log(joint.sum()))
    assert_allclose(model.marginal(1, given=evidence), expected, atol=1e-6)
    assert_allclose(
        model.marginal([3, 1], given=evidence), [[0, 0], expected], atol=1e-6
    )
    assert_allclose(model.posteriors(row)[1][0], expected, atol=1e-6)
    conditional = model.log_prob([0, 1, 1, 1, 1, 1], given=evidence)
    assert np.exp(conditional) == pytest.approx(1 / 3, rel=1e-3)
    for rows in (
        model.sample(300, given=evidence, seed=0),
        model.impute(np.tile(row, (300, 1)), seed=0),
    ):
        assert_drawn_from(rows, joint * (joint > 1e-3 * joint.max()))


def test_what_rounding_leaves_of_zero_is_impossible():
    turn = np.array([[0.6, -0.8], [0.8, 0.6]])
    ghz = att.BornTree.from_tn(qtn.MPS_ghz_state(6))
    for gate in (turn, turn, np.linalg.inv(turn @ turn)):
        ghz.gate_(gate, 4, contract=True)
    w = att.BornTree.from_tn(qtn.MPS_w_state(6)).disentangle(seed=0)
    for a, b in itertools.combinations(range(6), 2):
        for tn, evidence in ((ghz, {a: 0, b: 1}), (w, {a: 1, b: 1})):
            with pytest.raises(ValueError, match="impossible"):
                tn.sample(1, given=evidence)


def test_a_state_of_any_rarity_can_be_given():
    rare, fair = np.array([1, 1e-40]), np.array([0.6, 0.8])
    tn = att.BornTree.from_tn(qtn.MPS_product_state([rare, rare, fair, fair, rare]))
    assert_allclose(tn.marginal(2, given={0: 1, 1: 1, 4: 1}), fair**2)
    assert tn.log_prob([1, 1, None, None, 1])[0] == pytest.approx(np.log(1e-240))
