"""The archive format, and trees inside it."""

import io
import json
import os
import tracemalloc
import zipfile

import numpy as np
import pytest
from dense_trees import BACKENDS, on_backend, rough_tree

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
    write_archive(tmp_path / "model", "tree", *pack_tree(rough_tree([2, 3, 2, 2, 2])))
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
        return contents(unpack_tree(*read_archive(path)[1:]))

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
