import os
import subprocess
import sys

import networkx as nx
import numpy as np
import pytest
from enumeration import dense_table, every_row
from numpy.testing import assert_allclose, assert_array_equal

import quimb_att as att
from quimb_att import datasets


@pytest.fixture(scope="module")
def ring():
    spins = datasets.ising_ring(10, 3000, coupling=0.7, seed=0)
    return spins[:2000], spins[2000:]


def start(data, **options):
    return att.BornTree.from_data(data, seed=0, **options)


def divergence(tn, n, coupling):
    spins = 2 * every_row([2] * n) - 1
    energies = coupling * (spins * np.roll(spins, 1, 1)).sum(1)
    truth = np.exp(energies) / np.exp(energies).sum()
    return truth @ (np.log(truth) - tn.log_prob(spins))


def test_the_paper_recipe_learns_random_patterns_from_a_chain():
    patterns = datasets.random_patterns(seed=0)
    tn = att.BornTree.rand(128, 2, structure="chain", seed=0)
    optimizer = att.BMIGuidedOptimizer.paper(
        tn, patterns, max_bond=10, learning_rate=0.05, seed=0
    )
    optimizer.callbacks.append(
        lambda o: (
            o.history[-1].train_nll < np.log(10) + 1e-4 and not o.history[-1].rewirings
        )
    )
    optimizer.run(max_sweeps=30)
    assert tn.nll(patterns) == pytest.approx(np.log(10), abs=1e-3)
    # The ends meet: a branch holds bits of both, and none of the middle's.
    ends = set(range(32)), set(range(96, 128))
    sides = [side for cut in tn.bipartitions().values() for side in cut]
    assert any(
        side <= ends[0] | ends[1] and all(side & end for end in ends) for side in sides
    )


def cuts_of(arrows):
    for arrow in arrows:
        graph = nx.Graph([other for other in arrows if other != arrow])
        graph.add_nodes_from(arrow)
        yield frozenset(nx.node_connected_component(graph, arrow[0]))


@pytest.mark.parametrize("kind", ["chain", "branching", "collision"])
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_a_bayesian_network_is_recovered_from_a_random_tree(kind, seed, recipe):
    data, arrows = datasets.bayesian_network(kind, 10_000, seed=seed)
    n = data.shape[1]
    dtype = "float32" if recipe == "paper" else None
    tn = att.BornTree.from_data(
        data, structure="random", max_bond=4, dtype=dtype, seed=seed
    )
    if recipe == "default":
        tn.optimize(data, seed=seed)
    else:
        optimizer = att.BMIGuidedOptimizer.paper(
            tn, data, max_bond=4, learning_rate=0.001, batch_size=1000, seed=seed
        )
        optimizer.run(max_sweeps=30)
    found = {side for cut in tn.bipartitions().values() for side in cut}
    assert {cut for cut in cuts_of(arrows) if 1 < len(cut) < n - 1} <= found
    assert tn.max_bond() <= 4


def test_an_ising_ring_is_learned_almost_exactly():
    spins = datasets.ising_ring(16, 20_000, seed=0)
    assert divergence(start(spins).optimize(spins, seed=0), 16, 1.0) < 0.02


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
def test_a_random_tree_of_any_dtype_trains(ring, dtype):
    tn = att.BornTree.rand(10, 3, dtype=dtype, seed=0)
    assert tn.optimize(ring[0], valid=ring[1], seed=0) is tn
    assert {array.dtype.name for array in tn.arrays} == {dtype}
    assert divergence(tn, 10, 0.7) < 0.08


def test_independent_bits_are_not_overfitted():
    rng = np.random.default_rng(0)
    data = (rng.random((2200, 100)) < rng.uniform(0.2, 0.8, 100)).astype(int)
    train, test = data[:200], data[200:]
    shares = train.mean(0)
    product = -np.log(np.where(test, shares, 1 - shares)).sum(1).mean()
    assert start(train).optimize(train, seed=0).nll(test) < 1.005 * product


@pytest.mark.parametrize("seed", range(4))
def test_a_rare_pattern_that_validation_lacks_stays_possible(seed):
    rng = np.random.default_rng(seed)
    train, valid = rng.integers(2, size=(2, 3000, 8))
    train[:4] = 2
    tn = start(train).optimize(train, valid=valid, seed=seed)
    # The product of the marginals gives it this much.
    assert tn.log_prob(train[:1])[0] >= 8 * np.log(4 / 3000)


@pytest.mark.parametrize("seed", range(3))
def test_a_long_loop_closes(seed):
    spins = datasets.ising_ring(32, 10_000, coupling=0.8, seed=seed)
    tn = att.BornTree.from_data(spins, seed=seed).optimize(spins, seed=seed)
    drawn = tn.sample(20_000, seed=0)
    # Neighbours correlate by 0.66, but the two ends of an open chain would not.
    assert (drawn * np.roll(drawn, 1, 1)).mean(0).min() > 0.5


@pytest.mark.parametrize("seed", range(3))
def test_parity_is_found_from_the_clustered_start(seed):
    data, _ = datasets.bayesian_network("collision", 25_000, seed=seed)
    tn = start(data[:5000]).optimize(data[:5000], seed=seed)
    # Two coins and fifteen noisy copies. Missing the parity would cost 0.19 more.
    entropy = 2 * np.log(2) - 15 * (0.8 * np.log(0.8) + 0.2 * np.log(0.2))
    assert tn.nll(data[5000:]) < entropy + 0.1


@pytest.mark.parametrize("spread", [0.01, 0.5])
def test_relative_weights_put_no_row_on_both_sides_of_the_split(spread):
    spins = datasets.ising_ring(24, 6000, seed=0)
    train, test = spins[:1000], spins[1000:]
    weights = np.random.default_rng(0).uniform(1 - spread, 1 + spread, 1000)
    tn = start(train).optimize(train, weights=weights, seed=0)
    assert tn.nll(test) < -datasets.ising_ring_log_prob(test).mean() + 0.5


def test_a_table_of_counts_gives_its_marginals():
    weights = np.random.default_rng(0).integers(500, 1500, 512)
    table = every_row([2] * 9)
    shares = weights @ table / weights.sum()
    assert start(table, counts=weights).marginal(4)[1] == pytest.approx(shares[4], 1e-4)


def test_validation_rows_take_weights(ring):
    train, valid = ring
    weights = np.where(valid[:, 0] == valid[:, 5], 0.1, 1.7)
    tn = start(train).optimize(train, valid=valid, valid_weights=weights, max_sweeps=1)
    expected = -np.average(tn.log_prob(valid), weights=weights)
    assert tn.history[0].valid_nll == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"sample_weight": 1}, "Use weights"),
        ({"columns": 2}, "from_data"),
        ({"valid": 0.1}, "In valid"),
        ({"parallel": -1}, "parallel must be"),
    ],
)
def test_a_natural_mistake_is_named(ring, options, words):
    with pytest.raises(TypeError, match=words):
        start(ring[0]).optimize(ring[0], **options)


def test_bonds_follow_the_information():
    rng = np.random.default_rng(0)
    hidden = rng.integers(6, size=(4000, 1))
    data = np.hstack([np.repeat(hidden, 4, 1), rng.integers(6, size=(4000, 4))])
    tn = start(data, structure="balanced").optimize(data, rewire=False, seed=0)
    sizes = {
        min(cut, key=min): tn.ind_size(bond) for bond, cut in tn.bipartitions().items()
    }
    assert sizes[frozenset([0, 1])] >= 6 > 4 >= sizes[frozenset([0, 1, 2, 3])]


@pytest.mark.parametrize("n", [1, 2, 3])
def test_the_smallest_trees_match_their_counts(n):
    rng = np.random.default_rng(0)
    shape = (3, 2, 2)[:n]
    truth = rng.dirichlet(np.full(np.prod(shape), 3.0))
    data = every_row(shape)[rng.choice(len(truth), 20_000, p=truth)]
    assert_allclose(
        dense_table(start(data).optimize(data, seed=0)).ravel(), truth, atol=0.01
    )


@pytest.mark.parametrize("rows", [1, 3, 2000])
def test_what_training_never_showed_is_unlikely_but_possible(ring, rows):
    bits = (ring[0][:rows, :7] + 1) // 2
    data = np.column_stack([bits, bits[:, 0], np.zeros(rows, int)])
    tn = start(data).optimize(data, seed=0)
    logs = tn.log_prob(every_row([2] * 9))
    assert np.isfinite(logs).all()
    assert np.exp(logs).sum() == pytest.approx(1, abs=1e-10)
    # At most what the start gives it, which is half a row.
    assert 1e-6 < tn.marginal([8])[1] < max(0.5 / rows, 0.002)


def test_without_valid_every_row_is_used_in_the_end(ring):
    tn = start(ring[0]).optimize(ring[0], seed=0)
    assert tn.history[0].valid_nll is not None and tn.history[-1].valid_nll is None
    assert tn.history[-1].train_nll == pytest.approx(tn.nll(ring[0]), abs=1e-4)


def test_counts_are_repeats(ring):
    distinct, counts = np.unique(ring[0], axis=0, return_counts=True)
    repeated = start(ring[0]).optimize(ring[0], max_sweeps=7, seed=0)
    weighted = start(distinct, counts=counts).optimize(
        distinct, counts=counts, max_sweeps=7, seed=0
    )
    assert_array_equal(repeated.log_prob(distinct), weighted.log_prob(distinct))
    assert weighted.nll(distinct, weights=counts) == pytest.approx(
        repeated.nll(ring[0])
    )


def test_fractional_weights_are_relative(ring):
    weights = np.where(ring[0][:, 0] > 0, 3e-6, 1e-6)
    tn = start(ring[0]).optimize(ring[0], weights=weights, seed=0)
    assert tn.marginal(0)[1] == pytest.approx(0.75, abs=0.04)


def test_missing_cells_are_neither_dropped_nor_constant(ring):
    train = ring[0].astype(float)
    rng = np.random.default_rng(0)
    # No row is complete, and whether a cell is seen depends on another's value.
    train[:, 2:][rng.random((2000, 8)) < 0.25] = np.nan
    train[np.arange(2000), rng.integers(2, 10, 2000)] = np.nan
    train[(train[:, 0] > 0) & (rng.random(2000) < 0.6), 1] = np.nan
    tn = start(train).optimize(train, seed=0)
    constant = np.nan_to_num(train, nan=1)
    filled = start(constant).optimize(constant, seed=0)
    assert divergence(tn, 10, 0.7) < divergence(filled, 10, 0.7) / 3
    assert tn.marginal(1)[1] == pytest.approx(0.5, abs=0.04)


def test_validation_leaves_the_best_tree_and_a_second_call_continues(ring):
    train, valid = ring
    tn = start(train).optimize(train, valid=valid, max_sweeps=1, batch_size=100, seed=0)
    early = tn.nll(valid)
    assert [record.sweep for record in tn.history] == [1]
    tn.optimize(train, valid=valid, seed=0)
    assert tn.history[1].valid_nll < early + 0.05
    assert tn.nll(valid) == pytest.approx(
        min(r.valid_nll for r in tn.history), abs=1e-4
    )
    assert tn.nll(valid) < early
    assert np.diff([record.seconds for record in tn.history]).min() > 0


def test_limits_and_callbacks(ring, capsys):
    train, valid = ring
    seen = []

    def watch(optimizer):
        seen.append(optimizer.tn.nll(valid))
        return len(seen) == 3

    optimizer = att.BMIGuidedOptimizer(
        start(train), train, valid=valid, callbacks=watch, seed=0
    )
    optimizer.run(progbar=True)
    assert optimizer.stop_reason == "callback"
    assert_allclose(seen, [record.valid_nll for record in optimizer.history], atol=1e-4)
    assert "valid=" in capsys.readouterr().err
    optimizer.run(max_sweeps=1)
    assert (optimizer.stop_reason, len(optimizer.history)) == ("max_sweeps", 4)
    optimizer.run(max_time=1e-9)
    assert optimizer.stop_reason == "max_time" and len(optimizer.history) == 4


def test_the_cap_and_a_fixed_structure_hold(ring):
    tn = att.BornTree.rand(10, 6, seed=0)
    before = dict(tn.bipartitions())
    tn.optimize(ring[0], max_bond=2, rewire=False, batch_size=200, seed=0)
    assert tn.max_bond() == 2
    assert {b: set(cut) for b, cut in tn.bipartitions().items()} == {
        b: set(c) for b, c in before.items()
    }


@pytest.mark.parametrize(("interval", "batches"), [(1000, 1), (2, 3)])
def test_the_papers_batch_is_renewed_within_a_sweep(ring, interval, batches):
    seen = []

    def spy(candidate):
        seen.append(round(candidate.nll, 5))
        return 0.0

    options = {"batch_size": 50, "batch_interval": interval, "score": spy, "seed": 0}
    optimizer = att.BMIGuidedOptimizer.paper(
        start(ring[0]), ring[0], max_bond=32, learning_rate=1e-12, **options
    )
    for _ in range(6):
        optimizer.step()
    # The state stays, so its NLL changes only with the batch.
    assert (abs(np.diff(seen)) > 1e-3).sum() == batches - 1


def test_an_edit_between_steps_is_taken_up(ring):
    tn = start(ring[0]).optimize(ring[0], max_sweeps=3, seed=0)
    optimizer = att.BMIGuidedOptimizer.paper(
        tn, ring[0], max_bond=16, learning_rate=1e-9, rewire=False
    )
    optimizer.step()
    tn.gate_(np.diag([1.0, 3.0]), 4, contract=True)
    edited = dense_table(tn)
    optimizer.step()
    assert_allclose(dense_table(tn), edited, atol=1e-5)


def test_a_killed_run_resumes_from_its_checkpoint(ring, tmp_path):
    train, valid = ring

    def crash(optimizer):
        if len(optimizer.history) == 3:
            raise SystemExit

    with pytest.raises(SystemExit):
        start(train).optimize(
            train, valid=valid, checkpoint=tmp_path / "run", callbacks=crash, seed=0
        )
    tn = att.load(tmp_path / "run")
    saved = tn.nll(valid)
    assert min(abs(saved - record.valid_nll) for record in tn.history) < 1e-5
    assert saved < 1.002 * min(record.valid_nll for record in tn.history)
    tn.optimize(train, valid=valid, checkpoint=tmp_path / "run", seed=0)
    assert tn.history[3].sweep == 4
    assert att.load(tmp_path / "run").nll(valid) == tn.nll(valid) <= saved + 1e-6


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"data": np.empty((0, 10))}, "(?i)empty|no rows"),
        ({"data": np.ones((5, 9))}, "9"),
        ({"data": [[1] * 10, [1] * 9 + [7]]}, "(?i)row 1.*column 9"),
        ({"valid": [[1] * 9 + [0.5]]}, "(?i)valid.*row 0.*column 9"),
        ({"weights": [1, 2]}, "2000 rows"),
        ({"weights": -np.ones(2000)}, "row 0"),
        ({"weights": np.zeros(2000)}, "zero"),
        ({"max_bond": 0}, "max_bond"),
        ({"max_bond": 10**6}, "limit"),
        ({"max_sweeps": -1}, "max_sweeps"),
        ({"max_time": "soon"}, "max_time"),
        ({"batch_size": 0.5}, "batch_size"),
    ],
)
def test_bad_input_leaves_the_tree_as_it_was(ring, options, words):
    tn = start(ring[0])
    arrays = tn.arrays
    with pytest.raises(ValueError, match=words):
        tn.optimize(**{"data": ring[0], **options})
    assert all(new is old for new, old in zip(tn.arrays, arrays, strict=True))


def test_the_callers_data_and_copies_are_never_written_to(ring):
    data = ring[0].astype(np.int16)
    data.flags.writeable = False
    tn = start(data)
    copy, before = tn.copy(), dense_table(tn)
    tn.optimize(data, max_sweeps=3)
    assert_array_equal(dense_table(copy), before)
    assert not copy.history


def test_one_seed_gives_one_result_in_any_process_on_any_cores():
    script = (
        "import quimb_att as att; x = att.datasets.ising_ring(40, 5000, 0.5, seed=0); "
        "tn = att.BornTree.from_data(x, seed=1).optimize(x, max_sweeps=4, seed=1); "
        "print(tn.nll(x).hex(), tn.to_newick(), tn.sample(2000, seed=1).sum())"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", script],
            env=os.environ | {"PYTHONHASHSEED": count, "NUMBA_NUM_THREADS": count},
        )
        for count in "12"
    )
    assert first == second
