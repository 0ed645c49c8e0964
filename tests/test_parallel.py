"""Executors give the serial result, a Dask cluster that loses a worker included."""

import logging
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal

import quimb_att as att

SPINS = att.datasets.ising_ring(14, 3000, 0.6, seed=0)
TRAIN, VALID = SPINS[:2000], SPINS[2000:]


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr("quimb_att.data.codes.PIECE_CELLS", 1 << 13)


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            silence_logs=logging.CRITICAL,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def everything(parallel):
    """The results of each call that takes an executor."""
    tree = att.BornTree.from_data(TRAIN, seed=0)
    tree.optimize(TRAIN, valid=VALID, n_starts=3, seed=0, parallel=parallel)
    mixture = att.BornMixture.from_data(TRAIN, n_trees=3, seed=0)
    mixture.optimize(TRAIN, max_sweeps=8, seed=0, parallel=parallel)
    holes = np.where(np.random.default_rng(0).random(SPINS.shape) < 0.1, np.nan, SPINS)
    return [
        *tree.arrays,
        mixture.weights,
        tree.log_prob(SPINS, parallel=parallel),
        mixture.log_prob(holes, given=[0], parallel=parallel),
        mixture.nll(SPINS, parallel=parallel),
        tree.sample(3000, seed=0, parallel=parallel),
        mixture.sample(3000, given={1: -1}, seed=0, parallel=parallel),
    ]


def assert_all_equal(results, expected):
    for result, truth in zip(results, expected, strict=True):
        assert_array_equal(result, truth)


def test_threads_give_the_serial_result():
    with ThreadPoolExecutor(2) as pool:
        assert_all_equal(everything(pool), everything(None))


def test_dask_gives_the_serial_result(client):
    assert_all_equal(everything(client.get_executor()), everything(None))


def test_dask_reads_a_memory_map_from_its_file(client, tmp_path, monkeypatch):
    monkeypatch.setattr("quimb_att.training.stream.MOST_HELD_CELLS", 1 << 15)
    np.save(tmp_path / "rows.npy", SPINS)
    data = np.load(tmp_path / "rows.npy", mmap_mode="r")
    mixture = att.BornMixture.from_data(data, n_trees=2, seed=0)
    start = mixture.nll(data)
    assert mixture.optimize(data, max_sweeps=3, parallel=client).nll(data) < start - 1


def test_dask_gives_the_serial_result_when_a_worker_is_killed(client):
    processes, killed = client.run(os.getpid), []

    def kill_a_busy_worker():
        for _ in range(5000):
            for worker, tasks in client.processing().items():
                if tasks:
                    os.kill(processes[worker], signal.SIGKILL)
                    killed.append(worker)
                    return
            time.sleep(0.002)

    killer = threading.Thread(target=kill_a_busy_worker)
    killer.start()
    results = everything(client.get_executor())
    killer.join()
    assert killed and killed[0] not in client.nthreads()
    assert_all_equal(results, everything(None))


def test_the_best_of_several_starts_stays(tmp_path):
    def trained(n_starts):
        tn = att.BornTree.from_data(TRAIN, structure="random", seed=0)
        options = {"restart": False, "max_sweeps": 4, "checkpoint": tmp_path / "best"}
        return tn.optimize(TRAIN, valid=VALID, n_starts=n_starts, seed=0, **options)

    scores = [trained(n_starts).nll(VALID) for n_starts in (2, 4, 8)]
    assert scores[0] >= scores[1] >= scores[2] != scores[0]
    assert att.load(tmp_path / "best").nll(VALID) == scores[2]


def test_several_starts_keep_a_fixed_structure():
    tn = att.BornTree.from_data(TRAIN, structure="balanced", seed=0)
    cuts = {frozenset(cut) for cut in tn.bipartitions().values()}
    tn.optimize(TRAIN, n_starts=3, rewire=False, seed=0)
    assert cuts == {frozenset(cut) for cut in tn.bipartitions().values()}


def test_an_error_in_a_job_names_the_row_of_the_data():
    tn = att.BornTree.rand(14, 2, seed=0).gate(np.diag([1.0, 0]), 3, contract=True)
    bits = np.zeros((3000, 14), int)
    bits[2500, 3] = 1
    with ThreadPoolExecutor(2) as pool, pytest.raises(ValueError, match="row 2500 "):
        tn.log_prob(bits, given=[3], parallel=pool)


def test_bad_arguments_are_refused():
    tn = att.BornTree.from_data(TRAIN, seed=0)
    with pytest.raises(TypeError, match="executor"):
        tn.log_prob(TRAIN, parallel="many")
    with pytest.raises(ValueError, match="n_starts"):
        tn.optimize(TRAIN, n_starts=0)
    with pytest.raises(ValueError, match="callbacks"):
        tn.optimize(TRAIN, n_starts=2, callbacks=print)
    assert not tn.history


def test_a_number_of_processes_leaves_joblib_working():
    script = """
import joblib, numpy as np, quimb_att as att
tn, rows = att.BornTree.rand(5, 2, seed=0), np.ones((200, 5), int)
for _ in range(2):
    assert tn.nll(rows, parallel=2) == tn.nll(rows)
    assert joblib.Parallel(2)(joblib.delayed(abs)(-i) for i in range(4)) == [0, 1, 2, 3]
"""
    subprocess.run([sys.executable, "-c", script], check=True)
