"""Arrays: the value is the physical index, and faults name their cell."""

import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from schemas import fill_expected, states_given

from quimb_att.data import MAX_COLUMNS, MAX_STATES, MISSING, Bins, Schema

BITS = np.array([[0, 1, 1], [1, 0, 1], [0, 0, 1], [1, 1, 1]], np.uint8)
RNG = np.random.default_rng(0)


def backend_array(name, values):
    if name == "torch":
        import torch

        return torch.tensor(values)
    import jax.numpy as jnp

    return jnp.asarray(values)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    hnp.arrays(
        st.sampled_from(["u1", "i1", "i2", "u4", "i8", ">i4", "f2", "f4", "f8"]),
        hnp.array_shapes(min_dims=2, max_dims=2),
        elements=st.integers(0, 127),
    )
)
def test_small_integers_are_physical_indices(data):
    schema = Schema.infer(data)
    codes, log_density = schema.encode(data)
    assert schema.sizes == tuple(max(2, int(top) + 1) for top in data.max(axis=0))
    assert codes.dtype == np.int16
    assert codes.flags.c_contiguous
    assert log_density is None
    np.testing.assert_array_equal(codes, data)
    np.testing.assert_array_equal(schema.decode(codes, RNG), data)


@pytest.mark.parametrize(
    "data",
    [BITS.astype(bool), 2 * BITS.astype(int) - 1, 2.0 * BITS - 1, BITS.astype("f4")],
)
def test_bits_come_back_in_their_own_form(data):
    schema = Schema.infer(data)
    assert schema.sizes == (2, 2, 2)
    np.testing.assert_array_equal(schema.encode(data).codes, BITS)
    np.testing.assert_array_equal(schema.decode(BITS, RNG), data, strict=True)


def test_containers_agree(tmp_path):
    np.save(tmp_path / "bits.npy", BITS)
    schema = Schema.infer(BITS)
    for data in (
        BITS.tolist(),
        tuple(map(tuple, BITS)),
        list(BITS),
        np.asfortranarray(BITS),
        BITS.repeat(2, axis=1)[:, ::2],
        BITS.astype(object),
        np.ma.masked_array(BITS),
        np.load(tmp_path / "bits.npy", mmap_mode="r"),
    ):
        codes = schema.encode(data).codes
        assert codes.flags.c_contiguous
        np.testing.assert_array_equal(codes, BITS)
    np.testing.assert_array_equal(schema.encode(BITS[1]).codes, BITS[1:2])


@pytest.mark.parametrize("backend", ["torch", "jax"])
def test_backend_arrays_are_read_and_filled(backend):
    data = backend_array(backend, np.array([[0, np.nan, 1]], "f4"))
    schema = Schema.infer(backend_array(backend, BITS))
    assert schema.encode(data).codes.tolist() == [[0, MISSING, 1]]
    filled = schema.fill(data, np.ones((1, 3), int), RNG)
    assert type(filled) is type(data)
    assert filled.dtype == data.dtype
    assert filled.tolist() == [[0, 1, 1]]
    assert np.isnan(data.tolist()[0][1])


def test_codes_are_not_the_callers_memory():
    data = BITS.astype(np.int16)
    assert not np.shares_memory(Schema.infer(data).encode(data).codes, data)


@pytest.mark.parametrize(
    "data",
    [
        np.array([[0, np.nan, 1]]),
        [[0, None, 1]],
        [0, float("nan"), 1],
        np.array([[0, None, 1]], object),
        np.ma.masked_equal([[0, -99, 1]], -99),
    ],
)
def test_holes_are_filled_in_a_copy(data):
    schema, before = Schema.infer(BITS), repr(data)
    assert schema.encode(data).codes.tolist() == [[0, MISSING, 1]]
    filled = schema.fill(data, np.array([[1, 1, 0]]), RNG)
    assert type(filled) is type(data)
    assert np.shape(filled) == np.shape(data)
    assert np.ravel(filled).tolist() == [0, 1, 1]
    assert repr(data) == before


@pytest.mark.parametrize(
    ("value", "dtype", "cause"),
    [
        (2, "u1", "2 is out of range"),
        (-1, "i1", "-1 is out of range.*never a number"),
        (65536, "i8", "65536 is out of range"),
        (0.5, "f8", "0.5 is not an integer"),
        (np.inf, "f8", "inf is infinite"),
        ("?", object, "'\\?' is not a number"),
    ],
)
def test_a_bad_cell_is_named(value, dtype, cause):
    data = BITS.astype(dtype)
    data[2, 1] = value
    with pytest.raises(ValueError, match=f"row 2, column 1: {cause}"):
        Schema.infer(BITS).encode(data)


def test_each_column_has_its_own_range():
    schema = Schema.plain("ab", [2, 200])
    with pytest.raises(ValueError, match="row 0, column 'a': 3 is out of range"):
        schema.encode(np.array([[3, 3]]))
    with pytest.raises(ValueError, match="row 0, column 'b': -100 is out of range"):
        schema.encode(np.array([[0, -100]], np.int8))
    assert schema.encode([[3, 3]], unseen="missing").codes.tolist() == [[MISSING, 3]]


@pytest.mark.parametrize("repeats", [1, 50])
@pytest.mark.parametrize(
    ("spins", "value", "cause"),
    [
        (False, 0.5, "not an integer"),
        (False, -1, "out of range"),
        (False, -999, "out of range"),
        (False, 1e9, "out of range"),
        (False, -np.inf, "infinite"),
        (True, 0, "out of range"),
        (True, 0.5, "not an integer"),
    ],
)
def test_a_stray_value_is_refused_in_training(repeats, spins, value, cause):
    data = np.tile(2.0 * BITS - 1 if spins else 1.0 * BITS, (repeats, 1))
    data[2, 1] = value
    with pytest.raises(ValueError, match=f"row 2, column 1: .* is {cause}"):
        Schema.infer(data)


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        (np.zeros((0, 3)), ValueError, "empty"),
        ([], ValueError, "empty"),
        (np.zeros((2, 4)), ValueError, "4 columns, and the model has 3"),
        (np.zeros((2, 3, 3)), ValueError, "reshape"),
        ([[0, 1, 0], [0, 1]], ValueError, "row 1 has 2 columns"),
        (np.zeros((2, 3), complex), ValueError, "complex128"),
        (scipy.sparse.eye_array(3), TypeError, "toarray"),
        ("bits.csv", TypeError, "path"),
        ({"a": [1]}, TypeError, "not dict"),
    ],
)
def test_data_of_the_wrong_shape_or_kind(data, error, message):
    with pytest.raises(error, match=message):
        Schema.infer(BITS).encode(data)


def test_a_plain_schema_takes_spins_only_where_unambiguous():
    schema = Schema.plain(range(2), [2, 2])
    assert schema.encode([[-1, 1]]).codes.tolist() == [[0, 1]]
    assert states_given(schema, {0: -1, 1: 1}) == {0: 0, 1: 1}
    assert schema.fill([[-1, None]], np.zeros((1, 2), int), RNG) == [[-1, -1]]
    with pytest.raises(ValueError, match="out of range"):
        schema.encode([[-1, 1], [0, 1]])
    with pytest.raises(ValueError, match="out of range"):
        Schema.infer(BITS).encode([[-1, 1, 1]])


def test_measurements_beside_bits():
    rng = np.random.default_rng(1)
    sparse = rng.exponential(size=1000) * (rng.random(1000) < 0.03)
    bits, years = rng.integers(2, size=1000), rng.integers(2007, 2010, size=1000)
    data = np.c_[rng.normal(size=1000), bits, years, sparse]
    schema = Schema.infer(data)
    kinds = [column.describe()[0] for column in schema.columns]
    assert kinds == ["continuous", "index", "categorical", "continuous"]
    codes = schema.encode(data).codes
    np.testing.assert_array_equal(schema.decode(codes, rng)[:, 1:3], data[:, 1:3])
    data[7, 1] = 0.5
    with pytest.raises(ValueError, match=r"row 7, column 1: 0\.5 is not an integer"):
        Schema.infer(data)


def test_lists_of_text_and_numbers_keep_both():
    rows = [["a", 1], ["b", 0], [None, 1]]
    schema = Schema.infer(rows)
    assert schema.decode(np.array([[1, 1]]), RNG).tolist() == [["b", 1]]
    assert schema.fill(rows, np.zeros((3, 2), int), RNG) == [*rows[:2], ["a", 1]]


def test_overrides():
    schema = Schema.infer(BITS, columns={0: 300, 1: [1, 0, 7]})
    assert schema.sizes == (300, 3, 2)
    assert schema.decode(np.array([[299, 2, 0]]), RNG).tolist() == [[299, 7, 0]]
    assert Schema.infer(BITS, columns={0: 3, ...: 4}).sizes == (3, 4, 4)
    assert Schema.infer([[-1], [0], [1]], columns="auto").labels(0) == (-1, 0, 1)
    assert Schema.infer(RNG.normal(size=(99, 1)), columns=Bins(5)).sizes == (5,)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({3: 2}, "Unknown site.* 3. The nearest are 2"),
        ({0: 1}, "row 1, column 0: 1 is out of range"),
        ({0: [0, 2]}, "row 1, column 0: 1 is not among"),
        ({0: [0, 1, 1]}, "distinct"),
        ({0: "real"}, "cannot be read as 'real'"),
        ({0: "ignore"}, "numpy.delete"),
        ({0: MAX_STATES + 1}, f"limit is {MAX_STATES}"),
    ],
)
def test_bad_overrides(columns, message):
    with pytest.raises(ValueError, match=message):
        Schema.infer(BITS, columns=columns)


def test_too_many_columns():
    with pytest.raises(ValueError, match="transpose"):
        Schema.infer(np.zeros((1, MAX_COLUMNS + 1), bool))


def test_sites_must_print_differently():
    with pytest.raises(ValueError, match="Duplicate"):
        Schema.plain([1, "1"], [2, 2])


def test_expected_values_of_indices():
    schema, posterior = Schema.plain([0], [3]), [np.array([[0.45, 0.15, 0.4]])]
    hole, masked = np.array([[np.nan]]), np.ma.masked_all((1, 1), int)
    assert fill_expected(schema, hole, posterior, "mode") == 0
    assert fill_expected(schema, hole, posterior, "mean") == pytest.approx(0.95)
    assert fill_expected(schema, masked, posterior, "mean") == 1


def test_optional_libraries_are_not_imported():
    code = (
        "import sys, quimb_att.data as d; d.Schema.infer([[0.5, 'a'], [1.5, 'b']]);"
        "print({'pandas', 'polars', 'sklearn', 'torch', 'jax'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"set()"


def test_jax_does_not_change_a_filled_value():
    stamps = 1_700_000_047_275 + np.array([[0], [7]] * 10)
    hole = backend_array("jax", np.array([[np.nan]], "f4"))
    filled = Schema.infer(stamps).fill(hole, np.array([[1]]), RNG)
    assert filled.tolist() == [[1_700_000_047_282]]


@pytest.mark.parametrize("trained", [int, float])
@pytest.mark.parametrize(("dtype", "label"), [("f4", 20240105), ("f2", 2049)])
def test_a_float_is_widened_for_a_whole_label(dtype, label, trained):
    schema = Schema.infer(np.array([[300], [label]] * 10, trained))
    data = np.array([[300], [np.nan]], dtype)
    assert schema.fill(data, np.array([[0], [1]]), RNG).tolist() == [[300], [label]]
    assert schema.fill(data, np.array([[0], [0]]), RNG).dtype == dtype
    stated = Schema.infer(data, columns=[300, label])
    assert stated.decode(np.array([[1]]), RNG).tolist() == [[label]]


def test_a_float_is_not_widened_for_a_quantity():
    data = np.random.default_rng(0).uniform(1e8, 1e9, (200, 1)).astype("f4")
    schema = Schema.infer(data)
    codes, data[::2] = schema.encode(data).codes, np.nan
    assert schema.fill(data, codes, RNG).dtype == "f4"


def test_a_given_value_is_not_clipped_to_the_dtype():
    schema = Schema.infer(np.arange(-100, 100, dtype="i1")[:, None])
    codes = np.array([[states_given(schema, {0: 150})[0]]])
    assert schema.decode(codes, RNG, {0: 150}).tolist() == [[150]]


def test_stated_sizes_name_every_faulty_column():
    with pytest.raises(ValueError, match=r"(?s)3 columns.*row 1, column 0.*column 2"):
        Schema.infer(BITS, columns=1)


def test_no_samples_still_have_the_dtype():
    schema = Schema.infer(np.array([[0.5], [2.5]] * 9, "f4"))
    assert schema.decode(np.zeros((0, 1), int), RNG).dtype == "f4"
