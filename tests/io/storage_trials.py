"""Trials that need a process of their own, because they fork or limit it.

``python storage_trials.py kills|corruptions FOLDER`` prints a tally as JSON.
"""

import collections
import itertools
import json
import os
import resource
import signal
import sys
import time
from pathlib import Path

import numpy as np
import psutil

import quimb_att as att

FIXTURES = Path(__file__).parents[1] / "fixtures"
SPARE_BYTES, SECONDS = 64 * 2**20, 120


def save_forever(models, path, ready):
    try:
        models[0].save(path)
        os.write(ready, b".")
        signal.alarm(SECONDS)
        for model in itertools.cycle(models):
            model.save(path)
    finally:
        os._exit(1)


def kills(folder):
    """Kill a process as it saves two models in turn, and see what is left."""
    models = [att.BornTree.rand(n, 16, seed=n) for n in (24, 30)]
    path, tally = folder / "run", collections.Counter()
    for delay in np.random.default_rng(0).uniform(0, 0.02, 100):
        reader, writer = os.pipe()
        if not (child := os.fork()):
            save_forever(models, path, writer)
        os.close(writer)
        os.read(reader, 1)
        os.close(reader)
        time.sleep(delay)
        os.kill(child, signal.SIGKILL)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
        found = att.load(path)
        (model,) = (model for model in models if model.nsites == found.nsites)
        assert all(map(np.array_equal, found.arrays, model.arrays, strict=True))
        tally["whole"] += 1
        for draft in folder.glob(".run.*.tmp"):
            draft.unlink()
            tally["mid-write"] += 1
        models.reverse()
    return tally


def corruptions(folder):
    """Damage saved models of each kind, with the process's memory and time capped."""
    path, copy = folder / "damaged", folder / "copy"

    def saved_again(source):
        att.load(source).save(copy)
        return copy.read_bytes()

    files = [FIXTURES / f"format_1_{kind}.att" for kind in ("table", "mixture", "gtn")]
    originals = [(file.read_bytes(), saved_again(file)) for file in files]
    limit = psutil.Process().memory_info().vms + SPARE_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    signal.alarm(SECONDS)

    rng, tally = np.random.default_rng(0), collections.Counter()
    for whole, expected in itertools.islice(itertools.cycle(originals), 1000):
        start, length = rng.integers(len(whole)), rng.choice([1, 1, 4, 50])
        # Overwrite, delete or insert.
        removed, added = length * rng.choice([(1, 1), (1, 1), (1, 0), (0, 1)])
        path.write_bytes(whole[:start] + rng.bytes(added) + whole[start + removed :])
        try:
            assert saved_again(path) == expected
            tally["unchanged"] += 1
        except ValueError as error:
            assert "corrupted" in str(error), error
            tally["refused"] += 1
    try:
        bytearray(2 * SPARE_BYTES)
    except MemoryError:
        tally["capped"] = 1
    return tally


if __name__ == "__main__":
    trial = {"kills": kills, "corruptions": corruptions}[sys.argv[1]]
    print(json.dumps(trial(Path(sys.argv[2]))))
