"""The archive format, and trees inside it."""

import io
import json
import os
import pickle
import subprocess
import sys
import time
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import quimb as qu
from dense_trees import BACKENDS, assert_same_vector, dense, on_backend, rough_tree

import quimb_att as att
from quimb_att.archive import read_archive, write_archive
from quimb_att.storage import pack_tree, unpack_tree


def contents(tn):
    tensors = [(t.inds, list(t.tags), t.dtype_name, t.data.tolist()) for t in tn]
    sites = [(site, type(site)) for site in tn.sites]
    return tensors, sites, tn.site_ind_id, tn.site_tag_id, tn.exponent


def rewrite(path, name, change):
    """Change one member and keep the checksums right."""
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, change(content) if member == name else content)


@pytest.fixture
def path(tmp_path):
    rough_tree([2, 3, 2, 2, 2]).save(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("sites", [[7], ["a", "b"], ["$x'", 3, (1, "y"), 2.5, True]])
def test_a_tree_comes_back_whole(tmp_path, backend, sites):
    tn = rough_tree([3, 2, 2, 4, 2][: len(sites)], dtype="complex64", sites=sites)
    tn = tn.reindex_all("s{}").retag_all("S{}")
    tn.exponent = -70.25
    tn["T0"].add_tag("MINE")
    write_archive(tmp_path / "a.b", "tree", *pack_tree(on_backend(tn, backend)))
    assert os.listdir(tmp_path) == ["a.b"]
    kind, header, arrays = read_archive(tmp_path / "a.b")
    assert kind == "tree"
    assert contents(unpack_tree(header, arrays)) == contents(tn)


def test_arrays_of_any_plain_kind(tmp_path):
    arrays = {
        "a/b": np.arange(6, dtype=">i4").reshape(2, 3).T,
        "empty": np.zeros((0, 2)),
        "text": np.array(["x", "yz"]),
        "scalar": np.array(True),
    }
    write_archive(tmp_path / "file", "test", {"x": [1, None]}, arrays)
    _, header, found = read_archive(tmp_path / "file")
    assert header == {"x": [1, None]}
    assert all(np.array_equal(found[name], array) for name, array in arrays.items())
    with pytest.raises(TypeError, match="dtype object"):
        write_archive(tmp_path / "file", "test", {}, {"x": np.array([{}])})


def test_a_failed_write_leaves_the_old_file(path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        write_archive(path, "other", {}, {})
    assert path.read_bytes() == before
    assert os.listdir(path.parent) == [path.name]
    with pytest.raises(FileNotFoundError, match="folder does not exist"):
        write_archive(path.parent / "nowhere" / "model", "other", {}, {})


def test_truncated_foreign_and_newer_files(path):
    whole = path.read_bytes()
    for length in (0, 3, 100, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="truncated"):
            read_archive(path)
    npz = io.BytesIO()
    np.savez(npz, x=np.ones(3))
    for content in (npz.getvalue(), b"a,b\n1,2\n"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not saved by quimb_att"):
            read_archive(path)
    path.write_bytes(whole)
    rewrite(
        path, "header.json", lambda text: json.dumps(json.loads(text) | {"format": 2})
    )
    with pytest.raises(ValueError, match=r"format 2.*upgrade"):
        read_archive(path)


def test_an_array_cannot_claim_more_than_its_bytes(path):
    def enormous(content):
        stream = io.BytesIO()
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
        np.lib.format.write_array_header_1_0(stream, header)
        return stream.getvalue()

    rewrite(path, "entries.npy", enormous)
    with pytest.raises(ValueError, match="shape does not match"):
        read_archive(path)


@pytest.mark.parametrize(
    ("key", "change", "message"),
    [
        ("entries", lambda entries: entries[1:], "entries, not"),
        ("entries", lambda entries: entries.real.astype(int), "dtype int"),
        ("sizes", lambda sizes: -sizes, "positive size"),
        ("legs", lambda legs: legs + 50, "out of bounds"),
        ("bonds", lambda bonds: [bonds[0]] * 2, "distinct names"),
        ("tags", lambda tags: tags[1:], "list of tags"),
        ("site_ind_id", lambda _: "{:999999999}", "plain format"),
        ("site_tag_id", lambda _: "{0.real}", "plain format"),
        ("exponent", lambda _: None, "not valid"),
    ],
)
def test_inconsistent_parts_are_refused(path, key, change, message):
    _, header, arrays = read_archive(path)
    part = header if key in header else arrays
    part[key] = change(part[key])
    with pytest.raises(ValueError, match=message):
        unpack_tree(header, arrays)


def test_a_thousand_corruptions(path):
    def load():
        return contents(att.load(path))

    whole, expected = path.read_bytes(), load()
    rng = np.random.default_rng(0)
    refused = 0
    tracemalloc.start()
    try:
        for _ in range(1000):
            start, length = rng.integers(len(whole)), rng.choice([1, 1, 4, 50])
            # Overwrite, delete or insert.
            removed, added = length * rng.choice([(1, 1), (1, 1), (1, 0), (0, 1)])
            path.write_bytes(
                whole[:start] + rng.bytes(added) + whole[start + removed :]
            )
            try:
                assert load() == expected
            except ValueError as error:
                assert "corrupted" in str(error)
                refused += 1
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert refused > 800
    assert peak < 5e6


def test_a_format_1_file_still_loads():
    tn = att.load(Path(__file__).parent / "fixtures" / "format_1.att")
    # The file holds (3 |00000> + 4i |11211>) / 5, times 10 ** 2.
    expected = np.zeros((2, 2, 3, 2, 2), complex)
    expected[0, 0, 0, 0, 0], expected[1, 1, 2, 1, 1] = 60, 80j
    assert_same_vector(dense(tn), expected)
    rows = pd.DataFrame(
        [[False, "no", "blue", 0, 0], [True, "yes", "red", 1, 1]], columns=list("abcde")
    )
    assert np.exp(tn.log_prob(rows)) == pytest.approx([0.36, 0.64])


@pytest.mark.parametrize("how", ["save", "pickle", "quimb"])
def test_a_trained_model_survives(tmp_path, how):
    spins = np.random.default_rng(0).choice([-1, 1], size=(60, 5))
    tn = att.BornTree.from_data(spins, seed=0).optimize(
        spins, max_sweeps=1, progbar=False
    )
    if how == "save":
        tn.save(tmp_path / "model")
        again = att.load(tmp_path / "model")
    elif how == "quimb":
        qu.save_to_disk(tn, tmp_path / "model")
        again = qu.load_from_disk(tmp_path / "model")
    else:
        again = pickle.loads(pickle.dumps(tn))
    assert type(again) is att.BornTree
    assert contents(again) == contents(tn)
    assert (again.schema, again.history) == (tn.schema, tn.history)
    assert np.array_equal(again.log_prob(spins), tn.log_prob(spins))


def test_a_process_killed_while_saving_leaves_a_whole_file(tmp_path):
    script = """
import sys
import quimb_att as att
tn = att.BornTree.rand(30, 16, seed=0)
tn.save(sys.argv[1])
print(flush=True)
while True:
    tn.save(sys.argv[1])
"""
    command = [sys.executable, "-c", script, tmp_path / "run"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        time.sleep(0.02)
        process.kill()
    expected = att.BornTree.rand(30, 16, seed=0)
    assert all(map(np.allclose, att.load(tmp_path / "run").arrays, expected.arrays))


def test_a_checkpoint_holds_the_progress_of_a_run_that_died(tmp_path):
    def die(optimizer):
        if len(optimizer.history) >= 3:
            raise MemoryError

    data = np.repeat(np.random.default_rng(0).integers(2, size=(200, 3)), 2, axis=1)
    tn = att.BornTree.from_data(data, seed=0)
    start = tn.nll(data)
    with pytest.raises(MemoryError):
        tn.optimize(data, checkpoint=tmp_path / "run", callbacks=die, progbar=False)
    resumed = att.load(tmp_path / "run")
    assert resumed.nll(data) < start - 1
    resumed.optimize(data, max_sweeps=2, progbar=False)
    assert resumed.nll(data) < 3 * np.log(2) + 0.1
