"""Data that is read a piece at a time, with the pieces made small."""

import pickle
import tracemalloc

import numpy as np
import pytest
from enumeration import dense_table
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import quimb_att as att
from quimb_att.data import Reader
from quimb_att.training.rows import Rows
from quimb_att.training.starts import couplings
from quimb_att.training.stream import Stream, read_rows

ROWS = 20_000


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr("quimb_att.data.codes.PIECE_CELLS", 1 << 13)
    monkeypatch.setattr("quimb_att.training.stream.MOST_HELD_CELLS", 1 << 15)
    monkeypatch.setattr("quimb_att.training.stream._RUNS", 64)


def mapped(array, folder):
    np.save(folder / "rows.npy", array)
    return np.load(folder / "rows.npy", mmap_mode="r")


def chain_bits(rows=ROWS, n=12, seed=0):
    flips = np.random.default_rng(seed).random((rows, n)) < [0.5, *[0.2] * (n - 1)]
    return np.logical_xor.accumulate(flips, 1).astype(np.int8)


def chain_nll(bits):
    flips = np.diff(bits) != 0
    return np.log(2) - np.log(np.where(flips, 0.2, 0.8)).sum(1).mean()


def numbered(rows):
    """Rows that spell their own numbers."""
    return (np.arange(rows)[:, None] >> np.arange(16) & 1).astype(np.uint8)


def numbers(rows):
    return rows.codes @ (1 << np.arange(16))


@given(st.integers(1100, 9000), st.booleans(), st.integers(0, 99))
def test_windows_show_every_row_once_and_never_a_held_one(count, weighted, seed):
    rng, data = np.random.default_rng(seed), numbered(count)
    weights = np.arange(count) % 3 if weighted else np.ones(count)
    stream, _ = read_rows(
        att.Schema.infer(data), data, None, weights if weighted else None
    )
    assert isinstance(stream, Stream)
    rest, held = stream.split(0.1, 300, rng)
    expected = np.setdiff1d(np.flatnonzero(weights), numbers(held))
    assert rest.total + held.total == weights.sum()
    assert_allclose([c[1] for c in rest.tallies], weights[expected] @ data[expected])

    seen = np.empty(0, int)
    windows = rest.windows(rng)
    while len(seen) < len(rest):
        window = next(windows)
        own = weights[numbers(window)]
        assert_allclose(window.weights, own * rest.total / own.sum())
        seen = np.concatenate([seen, numbers(window)])
    assert_array_equal(np.unique(seen), expected)
    assert len(seen) < len(expected) + len(window)
    batch = rest.batch(200, rng)
    assert set(numbers(batch)) <= set(expected)
    assert batch.total == pytest.approx(rest.total)


def test_very_many_rows_that_repeat_are_held_merged():
    bits = chain_bits(n=4)
    rows, _ = read_rows(att.Schema.infer(bits), bits)
    distinct, counts = np.unique(bits, axis=0, return_counts=True)
    assert isinstance(rows, Rows)
    assert_array_equal(rows.codes, distinct)
    assert_array_equal(rows.weights, counts)


@pytest.mark.parametrize("form", ["sorted", "holes", "valid"])
def test_a_memory_map_trains_to_the_truth(form, tmp_path):
    bits, test = chain_bits(), chain_bits(5000, seed=1)
    if form == "sorted":
        bits = bits[np.lexsort(bits.T)]
    if form == "holes":
        bits = np.where(np.random.default_rng(2).random(bits.shape) < 0.1, np.nan, bits)
    data = mapped(bits, tmp_path)
    tn = att.BornTree.from_data(data, seed=0)
    tn.optimize(data, valid=chain_bits(seed=2) if form == "valid" else None, seed=0)
    assert tn.nll(test) == pytest.approx(chain_nll(test), abs=0.03)


def test_a_memory_map_gives_what_its_array_does(tmp_path):
    bits = chain_bits()
    tables = [
        dense_table(att.BornTree.from_data(x, seed=0).optimize(x, max_sweeps=3, seed=0))
        for x in (bits, mapped(bits, tmp_path))
    ]
    assert_array_equal(*tables)


def test_scores_of_pieces_equal_the_dense_vector(tmp_path):
    tn, bits = att.BornTree.rand(12, 3, dtype="complex128", seed=0), chain_bits()
    table, weights = dense_table(tn), np.arange(ROWS) % 4
    logs, data = np.log(table[tuple(bits.T)]), mapped(2 * bits - 1, tmp_path)
    assert_allclose(tn.log_prob(data), logs)
    assert tn.nll(data) == pytest.approx(-logs.mean())
    assert tn.nll(data, weights=weights) == pytest.approx(
        -np.average(logs, None, weights)
    )
    first = np.log(table.reshape(2, -1).sum(1))[bits[:, 0]]
    assert_allclose(tn.log_prob(data, given=[0]), logs - first)
    for bond, value in tn.bond_mutual_information(data).items():
        sides = [table.sum(tuple(s), keepdims=True) for s in tn.bipartitions()[bond]]
        ratios = np.log(table / (sides[0] * sides[1]))
        assert value == pytest.approx(ratios[tuple(bits.T)].mean())


def test_nothing_the_size_of_the_data_is_allocated(tmp_path):
    def job(data):
        tn = att.BornTree.from_data(data, seed=0)
        tn.optimize(data, max_sweeps=1, batch_size=500, seed=0).nll(data)

    peaks = []
    for rows in (ROWS, 4 * ROWS, 16 * ROWS):
        data = mapped(chain_bits(rows).astype(np.float32), tmp_path)
        tracemalloc.start()
        job(data)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < data.nbytes / 8


@pytest.mark.parametrize("row", [5, 11_111, ROWS - 1])
def test_a_bad_cell_is_named_by_its_own_row(row):
    bits = chain_bits().astype(float)
    tn = att.BornTree.from_data(bits, seed=0)
    arrays = tn.arrays
    bits[row, 7] = 0.5
    for call in (tn.log_prob, tn.optimize, att.BornTree.from_data):
        with pytest.raises(ValueError, match=f"row {row}, column 7"):
            call(bits)
    assert all(a is b for a, b in zip(arrays, tn.arrays, strict=True))


def test_bits_in_one_piece_and_spins_in_another_are_refused():
    bits = chain_bits()
    bits[ROWS // 2 :] = 2 * bits[ROWS // 2 :] - 1
    with pytest.raises(ValueError, match="out of range"):
        att.BornTree.rand(12, 2, seed=0).log_prob(bits)


@pytest.mark.parametrize("columns", [None, "auto"])
def test_a_value_in_a_single_row_gets_its_state(columns):
    data = chain_bits().astype(float)
    data[17_003, 2], data[9, 5], data[ROWS - 1, 5] = 3, 2, 4
    data[:, 8] = np.nan
    data[12_345, 8] = 1
    tn = att.BornTree.from_data(data, columns=columns, seed=0)
    assert {3} <= set(tn.schema.labels(2)) and {2, 4} <= set(tn.schema.labels(5))
    assert_array_equal(tn.schema.encode(data).codes < 0, np.isnan(data))


def test_a_rare_word_gets_its_state():
    words = np.array(["no", "yes", "perhaps"])[chain_bits()]
    words[15_000, 3] = "perhaps"
    assert att.Schema.infer(words).labels(3) == ("no", "perhaps", "yes")


def test_a_memory_map_pickles_as_its_place_in_the_file(tmp_path):
    bits = chain_bits()
    schema, data = att.Schema.plain(range(6), [2] * 6), mapped(bits, tmp_path)
    edited = np.load(tmp_path / "rows.npy", mmap_mode="c")
    edited[:] = 1 - edited
    for view, small in ((data[:100:-2, 1::2], True), (edited[:, :6], False)):
        message = pickle.dumps(Reader(schema, view))
        assert (len(message) < 5000) == small
        assert_array_equal(pickle.loads(message)[:].codes, view)


def test_a_worker_refuses_a_file_that_is_gone_or_different(tmp_path):
    schema = att.Schema.plain(range(12), [2] * 12)
    message = pickle.dumps(Reader(schema, mapped(chain_bits(), tmp_path)))
    for other, words in (
        (chain_bits(seed=1), "other data"),
        (chain_bits(50), "cannot read"),
    ):
        np.save(tmp_path / "rows.npy", other)
        with pytest.raises(ValueError, match=words):
            pickle.loads(message)[:10]
    (tmp_path / "rows.npy").unlink()
    reader = pickle.loads(pickle.dumps(pickle.loads(message)))
    with pytest.raises(ValueError, match=r"cannot read the data in .*rows\.npy"):
        reader[:10]


def test_a_wide_start_finds_a_shuffled_chain_with_no_table_of_pairs(monkeypatch):
    monkeypatch.setattr(couplings, "_MOST_INVERTED", 10)
    monkeypatch.setattr(couplings, "_PARTNERS", 4)
    places = np.random.default_rng(0).permutation(150)
    tn = att.BornTree.from_data(chain_bits(2000, 150)[:, places], seed=0)
    for cut in tn.bipartitions().values():
        side = np.isin(np.arange(150), places[list(cut[0])])
        assert np.count_nonzero(np.diff(side)) <= 2


def test_a_wide_start_joins_groups_that_share_nothing(monkeypatch):
    monkeypatch.setattr(couplings, "_MOST_INVERTED", 10)
    monkeypatch.setattr(couplings, "_PARTNERS", 3)
    copies = np.repeat(np.random.default_rng(0).integers(3, size=(300, 9)), 5, axis=1)
    cuts = att.BornTree.from_data(copies, seed=0).bipartitions().values()
    groups = {frozenset(range(first, first + 5)) for first in range(0, 45, 5)}
    assert groups <= {side for cut in cuts for side in cut}
