"""How runs start and end: options, limits, interrupts and checkpoints."""

import contextlib
import sys
import tracemalloc
import types

import numpy as np
import pytest
from dense_trees import assert_tags_follow_sites
from enumeration import dense_table, every_row

import quimb_att as att
from quimb_att import kernels
from quimb_att.search.walk import Walk
from quimb_att.training import constants

SPINS = att.datasets.ising_ring(10, 3000, coupling=0.7, seed=0)
TRAIN, VALID = SPINS[:2000], SPINS[2000:]


def tree(data=TRAIN, **options):
    return att.BornTree.from_data(data, seed=0, **options)


def mixture(data=TRAIN, **options):
    return att.BornMixture.from_data(data, n_trees=2, seed=0, **options)


def raising(kind, after=1):
    def callback(optimizer):
        if len(optimizer.history) >= after:
            raise kind

    return callback


@pytest.fixture
def clock(monkeypatch):
    """Time passes only where a test says so."""
    now = types.SimpleNamespace(seconds=0.0)
    now.perf_counter = lambda: now.seconds
    for module in ("history", "optimizer"):
        monkeypatch.setattr(f"quimb_att.training.{module}.time", now)
    return now


def ticking(clock, function, seconds):
    def slow(*args, **options):
        clock.seconds += seconds
        return function(*args, **options)

    return slow


def test_a_short_run_spends_its_time_on_the_first_sweep(clock, monkeypatch):
    monkeypatch.setattr(Walk, "step", ticking(clock, Walk.step, 1))
    tn = tree().optimize(TRAIN, valid=VALID, batch_size=100, max_time=7.5, seed=0)
    assert tn.history[0].valid_nll < tree().nll(VALID) - 1.2


@pytest.mark.parametrize("start", [tree, mixture])
@pytest.mark.parametrize("limit", [3, 20, 150])
def test_the_time_limit_is_checked_between_passes_over_the_rows(
    start, limit, clock, monkeypatch
):
    model = start()
    for name in ("message", "amplitude", "outer"):
        monkeypatch.setattr(kernels, name, ticking(clock, getattr(kernels, name), 1))
    model.optimize(TRAIN, max_time=limit, seed=0)
    assert limit / 2 < clock.seconds <= limit + 4
    assert model.nll(TRAIN) <= start().nll(TRAIN) + 0.01


def test_a_start_on_wide_columns_needs_memory_as_its_tensors_do():
    a = np.random.default_rng(0).integers(300, size=3000)
    tracemalloc.start()
    tn = tree(np.c_[a, a, a % 2, a % 3], columns={0: 300, 1: 300}, structure="chain")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * sum(array.nbytes for array in tn.arrays)
    counts = np.bincount(a, minlength=300) + 0.5
    firsts = np.c_[range(3), np.full((3, 3), np.nan)]
    assert np.exp(tn.log_prob(firsts)) == pytest.approx(counts[:3] / counts.sum())


def test_a_start_that_cannot_fit_in_memory_is_refused(monkeypatch):
    memory = types.SimpleNamespace(total=10**7)
    monkeypatch.setattr("psutil.virtual_memory", lambda: memory)
    with pytest.raises(ValueError, match=r"GB.*widest columns"):
        tree(np.zeros((5, 3), int), columns=100)


def test_steps_rewire_in_place():
    tn = att.BornTree.rand(10, 3, seed=0)
    optimizer = att.BMIGuidedOptimizer.paper(
        tn, TRAIN, max_bond=3, learning_rate=0.02, seed=0
    )
    rewired = 0
    for _ in range(40):
        before = {frozenset(cut) for cut in tn.bipartitions().values()}
        moved = optimizer.step()
        assert moved == ({frozenset(c) for c in tn.bipartitions().values()} != before)
        assert_tags_follow_sites(tn)
        rewired += moved
    assert rewired and optimizer.history
    logs = tn.log_prob(every_row([2] * 10))
    assert dense_table(tn).ravel() == pytest.approx(np.exp(logs))


@contextlib.contextmanager
def ctrl_c(folder, calls):
    """Interrupt at the start of that call of a function in this folder."""

    def trace(frame, event, argument):
        nonlocal calls
        calls -= folder in frame.f_code.co_filename
        if not calls:
            sys.settrace(None)
            raise KeyboardInterrupt

    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(None)


def test_ctrl_c_anywhere_in_a_move_keeps_the_distribution():
    start = att.BornTree.rand(6, 2, seed=0)
    table, rng = dense_table(start), np.random.default_rng(0)
    # At this rate and bond, a step changes only the structure.
    options = {"max_bond": 8, "learning_rate": 1e-12, "score": lambda _: rng.random()}
    for calls in range(60, 360, 3):
        optimizer = att.BMIGuidedOptimizer.paper(start.copy(), TRAIN[:9, :6], **options)
        with ctrl_c("quimb_att/tree", calls):
            optimizer.run(max_sweeps=20)
        assert optimizer.stop_reason == "interrupt"
        assert dense_table(optimizer.tn) == pytest.approx(table, abs=1e-8)


@pytest.mark.parametrize("start", [tree, mixture])
def test_ctrl_c_keeps_the_progress(start):
    model = start().optimize(TRAIN, callbacks=raising(KeyboardInterrupt, 2), seed=0)
    assert model.nll(VALID) < start().nll(VALID) - 1


@pytest.mark.parametrize("start", [tree, mixture])
def test_no_checkpoint_is_written_before_training(start, tmp_path):
    path = tmp_path / "run"
    path.write_bytes(b"precious")
    for options in ({"max_time": -1}, {"valid": [[0]]}, {"frozen": [(0, 5)]}):
        with pytest.raises(ValueError):
            start().optimize(TRAIN, checkpoint=path, **options)
    start().optimize(TRAIN, checkpoint=path, max_sweeps=0)
    assert path.read_bytes() == b"precious"
    model = start()
    with pytest.raises(FileNotFoundError, match="folder"):
        model.optimize(TRAIN, checkpoint=tmp_path / "nowhere" / "run")
    assert model.nll(VALID) == start().nll(VALID)


@pytest.mark.parametrize("start", [tree, mixture])
@pytest.mark.parametrize("kill", [SystemExit, KeyboardInterrupt])
def test_a_rerun_that_is_killed_early_keeps_the_better_checkpoint(
    start, kill, tmp_path
):
    path = tmp_path / "run"
    trained = start().optimize(TRAIN, checkpoint=path, seed=0).nll(VALID)
    with contextlib.suppress(SystemExit):
        start().optimize(TRAIN, checkpoint=path, callbacks=raising(kill), seed=0)
    assert att.load(path).nll(VALID) == trained
    finished = start().optimize(TRAIN, checkpoint=path, max_sweeps=1, seed=0)
    assert att.load(path).nll(VALID) == finished.nll(VALID) != trained


def test_a_rerun_replaces_the_checkpoint_once_it_is_better(tmp_path):
    path = tmp_path / "run"
    early = tree().optimize(TRAIN, checkpoint=path, max_bond=1, seed=0).nll(VALID)
    with pytest.raises(SystemExit):
        tree().optimize(TRAIN, checkpoint=path, callbacks=raising(SystemExit), seed=0)
    assert att.load(path).nll(VALID) < early - 1


def test_a_mixture_takes_every_option_of_a_tree():
    seen = []
    options = {"valid": VALID, "max_sweeps": 4, "score": "entropy", "seed": 0}
    once = mixture(structure="chain").optimize(
        TRAIN,
        callbacks=lambda o: seen.append(o.tn.nll(VALID)),
        frozen=[(0, 1)],
        **options,
    )
    records = [record for member in once.trees for record in member.history]
    assert seen == pytest.approx([record.valid_nll for record in records], abs=1e-4)
    single, several = (mixture().optimize(TRAIN, n_starts=n, **options) for n in (1, 3))
    assert several.trees[0].nll(VALID) <= single.trees[0].nll(VALID)
    assert all(len(member.history) <= 4 for member in several.trees)


def test_a_stop_by_callback_leaves_the_best_tree_on_the_held_rows():
    def worse(optimizer):
        scores = [record.valid_nll for record in optimizer.history]
        return None not in scores and bool(scores[-1] > min(scores) + 0.02)

    optimizer = att.BMIGuidedOptimizer(tree(), TRAIN[:300], callbacks=worse, seed=0)
    optimizer.callbacks.append(lambda o: bests.append(o.best))
    bests = []
    tn = optimizer.run()
    assert optimizer.stop_reason == "callback"
    assert dense_table(tn) == pytest.approx(dense_table(bests[-1]), abs=1e-6)


def test_a_vain_search_of_the_strength_is_cut_short(monkeypatch):
    spins = att.datasets.ising_ring(60, 3000, seed=0)
    clock, results = types.SimpleNamespace(seconds=0), []
    monkeypatch.setattr(Walk, "step", ticking(clock, Walk.step, 1))
    for least in (constants.GLANCE_BONDS, np.inf):
        monkeypatch.setattr(constants, "GLANCE_BONDS", least)
        clock.seconds, tn = 0, tree(spins[:1500])
        optimizer = att.BMIGuidedOptimizer(tn, spins[:1500], valid=spins[1500:], seed=0)
        optimizer.run()
        assert optimizer.stop_reason == "converged"
        results.append((clock.seconds, tn.nll(spins[1500:])))
    (steps, nll), (all_steps, full_nll) = results
    assert steps < all_steps and nll < 1.005 * full_nll
