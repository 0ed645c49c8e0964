"""The archive format, and trees inside it."""

import datetime as dt
import io
import json
import os
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import quimb as qu
from dense_trees import (
    BACKENDS,
    assert_same_vector,
    assert_tags_follow_sites,
    dense,
    on_backend,
    rough_tree,
)

import quimb_att as att
from quimb_att.data import serial
from quimb_att.io.archive import read_archive, write_archive
from quimb_att.io.trees import pack_tree, unpack_tree

FIXTURES = Path(__file__).parents[1] / "fixtures"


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
    write_archive(path, "tree", header, arrays)
    with pytest.raises(ValueError, match=message):
        att.load(path)


def run_trial(name, folder):
    command = [
        sys.executable,
        Path(__file__).with_name("storage_trials.py"),
        name,
        folder,
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_a_thousand_corruptions_under_a_cap(tmp_path):
    tally = run_trial("corruptions", tmp_path)
    assert tally["refused"] + tally["unchanged"] == 1000
    assert tally["refused"] > 800
    assert tally["capped"]


def test_a_process_killed_while_saving_leaves_a_whole_file(tmp_path):
    tally = run_trial("kills", tmp_path)
    assert tally["whole"] == 100
    assert tally["mid-write"] > 0


def test_a_format_1_file_still_loads():
    tn = att.load(FIXTURES / "format_1.att")
    # The file holds (3 |00000> + 4i |11211>) / 5, times 10 ** 2.
    expected = np.zeros((2, 2, 3, 2, 2), complex)
    expected[0, 0, 0, 0, 0], expected[1, 1, 2, 1, 1] = 60, 80j
    assert_same_vector(dense(tn), expected)
    rows = pd.DataFrame(
        [[False, "no", "blue", 0, 0], [True, "yes", "red", 1, 1]], columns=list("abcde")
    )
    assert np.exp(tn.log_prob(rows)) == pytest.approx([0.36, 0.64])


# The numbers below are what the version that wrote each file computed.
def test_a_format_1_table_still_loads():
    tn = att.load(FIXTURES / "format_1_table.att")
    rows = pd.DataFrame(
        {
            "flag": [True, False],
            "colour": ["blue", None],
            "size": ["L", "S"],
            "height": [1.5, -0.25],
            "count": [7, 320],
            "day": pd.to_datetime(["2020-03-01", "2020-09-09"]),
        }
    )
    assert tn.log_prob(rows.assign(id=0)) == pytest.approx([-14.941097, -15.301342])
    assert [record.train_nll for record in tn.history] == pytest.approx([15.03316])
    drawn = tn.sample(2, seed=0)
    assert list(drawn) == list(rows)
    assert drawn["size"].dtype == pd.CategoricalDtype(["S", "M", "L"], ordered=True)
    assert drawn["day"].dtype.kind == "M"


def test_a_format_1_mixture_still_loads():
    mixture = att.load(FIXTURES / "format_1_mixture.att")
    assert mixture.weights == pytest.approx([0.25, 0.75])
    rows = [[0, 2, 1, 0], [1, 0, 0, 1]]
    assert mixture.log_prob(rows) == pytest.approx([-5.583744, -2.712582], abs=1e-5)


def test_format_1_generalized_networks_still_load():
    images = np.linspace(0, 1, 18).reshape(2, 3, 3)
    model = att.load(FIXTURES / "format_1_gtn.att")
    scores = [[-1.193432, 0.583234, -0.012139], [-0.997784, 0.484014, 0.977533]]
    np.testing.assert_allclose(model.scores(images), scores, atol=1e-5)
    classifier = att.load(FIXTURES / "format_1_classifier.att")
    assert classifier.features == att.gtn.LearnedFeatures(4)
    assert list(classifier.classes_) == ["dark", "light"]
    assert len(model.history) == len(classifier.history_) == 2
    dark = classifier.predict_proba(images)[:, 0]
    assert dark == pytest.approx([0.539759, 0.522247], abs=1e-5)


OLD_SCORES = {
    "ttn": [0.06456555, 0.4820926],
    "rbm": [-0.08129954, 0.08129954],
    "custom": [5.093174, -0.521894, 6.41765],
}


@pytest.mark.parametrize("name", OLD_SCORES)
def test_format_1_heads_still_load(name):
    model = att.load(FIXTURES / f"format_1_{name}.att")
    scores = model.scores(np.linspace(0, 1, 6)[None])
    np.testing.assert_allclose(scores[0], OLD_SCORES[name], rtol=1e-5)


def test_a_format_1_classifier_of_frames_still_loads():
    fitted = att.load(FIXTURES / "format_1_strings.att")
    assert (fitted.strings, fitted.image_shape) == ([[0, 1], (2, 1, 0)], None)
    assert (fitted.classes_.tolist(), fitted.classes_.dtype) == (["no", "yes"], object)
    assert fitted.feature_names_in_.tolist() == ["a", "b", "c"]
    row = pd.DataFrame({"a": [0.9], "b": [0.2], "c": [0.4]})
    assert fitted.decision_function(row) == pytest.approx([0.06953818], rel=1e-5)
    scores = fitted.model_.scores(row[["c", "a", "b"]])
    assert np.diff(scores[0]) == pytest.approx([0.06953818], rel=1e-5)


DAYS = pd.date_range("2024-03-30", periods=3)
TIMES = {
    "dates": pd.Index(DAYS.date),
    "stamps": DAYS,
    "zoned": DAYS.tz_localize("Europe/Paris"),
    "offset": DAYS.tz_localize(dt.timezone(dt.timedelta(hours=-3))),
    "nanoseconds": pd.date_range("2024-01-01", periods=3, freq="ns", unit="ns"),
    "durations": DAYS - DAYS[0],
    "intervals": pd.interval_range(DAYS[0], periods=3),
    "pairs": pd.MultiIndex.from_product([["sales"], DAYS]),
}


@pytest.mark.parametrize("times", TIMES.values(), ids=TIMES)
def test_times_as_column_names_and_as_labels(tmp_path, times):
    rng = np.random.default_rng(0)
    named = pd.DataFrame(rng.integers(2, size=(30, 3)), columns=times)
    labels = pd.Categorical.from_codes(np.arange(30) % 3, times.to_flat_index())
    for frame in (named, pd.DataFrame({"a": labels, "b": labels[::-1]})):
        tn = att.BornTree.from_data(frame, seed=0)
        tn.save(tmp_path / "model")
        again = att.load(tmp_path / "model")
        assert contents(again) == contents(tn)
        assert np.array_equal(again.log_prob(frame), tn.log_prob(frame))
        pd.testing.assert_frame_equal(again.sample(5, seed=0), tn.sample(5, seed=0))


def test_an_interval_saved_with_pythons_times_loads():
    ends = [{"datetime": "2024-03-30T00:00:00"}, {"datetime": "2024-03-31T00:00:00"}]
    assert serial.load({"interval": [*ends, "right"]}) == TIMES["intervals"][0]


def test_sites_of_numpy_scalars_keep_their_tags(tmp_path):
    sites = [(np.int64(0), np.int64(1)), np.float32(0.1), np.datetime64(1000, "ns")]
    rough_tree([2, 2, 2], sites=sites).save(tmp_path / "model")
    again = att.load(tmp_path / "model")
    assert again.sites[2] == dt.datetime(1970, 1, 1, microsecond=1)
    assert_tags_follow_sites(again)
    again.tensors[0].add_tag([frozenset()])
    with pytest.raises(TypeError, match="Cannot save frozenset"):
        again.save(tmp_path / "model")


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
