"""Frames come back with their own types, names and labels."""

import datetime as dt
import json
import pickle
from decimal import Decimal

import dask.dataframe as dd
import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from schemas import fill_expected, states_given

from quimb_att.data import MISSING, Schema

N = 120
RNG = np.random.default_rng(0)
WORDS = RNG.choice(["low", "mid", "high"], N)
REALS = RNG.normal(size=N)
SMALL = RNG.integers(1, 5, N)
COUNTS = RNG.poisson(90, N)
DAYS = np.datetime64("2020-01-01") + RNG.integers(900, size=N)
TIMES = DAYS + RNG.integers(86_400, size=N).astype("m8[s]")
BIG = 2**62 + SMALL

PANDAS = {
    "str": pd.Series(WORDS),
    "string": pd.Series(WORDS, dtype="string"),
    "arrow text": pd.Series(WORDS, dtype=pd.ArrowDtype(pa.string())),
    "object": pd.Series(WORDS, dtype=object),
    "mixed": pd.Series([1, "a", 2.5] * (N // 3)),
    "category": pd.Series(WORDS, dtype="category"),
    "ordered": pd.Series(pd.Categorical(WORDS, ["low", "mid", "high", "top"], True)),
    "int category": pd.Series(SMALL, dtype="category"),
    "cut": pd.Series(pd.cut(REALS, 3)),
    "bool": pd.Series(REALS > 0),
    "boolean": pd.Series(REALS > 0, dtype="boolean"),
    "object bool": pd.Series(REALS > 0, dtype=object),
    "int8": pd.Series(COUNTS, dtype="int8"),
    "big": pd.Series(BIG, dtype="Int64"),
    "UInt16": pd.Series(COUNTS, dtype="UInt16"),
    "arrow int": pd.Series(COUNTS, dtype="int64[pyarrow]"),
    "float32": pd.Series(REALS, dtype="float32"),
    "tenths": pd.Series(SMALL / 10, dtype="float32"),
    "Float64": pd.Series(REALS, dtype="Float64"),
    "datetime": pd.Series(TIMES, dtype="M8[ns]"),
    "days": pd.Series(DAYS, dtype="M8[s]"),
    "few days": pd.Series(DAYS[SMALL], dtype="M8[us]"),
    "zoned": pd.Series(TIMES).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
    "offset": pd.Series(TIMES).dt.tz_localize(dt.timezone(dt.timedelta(hours=2))),
    "object date": pd.Series(DAYS.tolist()),
    "arrow date": pd.Series(DAYS.tolist(), dtype=pd.ArrowDtype(pa.date32())),
    "duration": pd.Series(TIMES - TIMES.min()),
}
POLARS = {
    "String": pl.Series(WORDS),
    "Categorical": pl.Series(WORDS, dtype=pl.Categorical),
    "Enum": pl.Series(WORDS, dtype=pl.Enum(["low", "mid", "high", "top"])),
    "Boolean": pl.Series(REALS > 0),
    "UInt8": pl.Series(COUNTS, dtype=pl.UInt8),
    "big": pl.Series(BIG),
    "Float32": pl.Series(REALS, dtype=pl.Float32),
    "Decimal": pl.Series([Decimal(int(n)) / 4 for n in SMALL], dtype=pl.Decimal(6, 2)),
    "Date": pl.Series(DAYS),
    "Datetime": pl.Series(TIMES.astype("M8[ms]")),
    "zoned": pl.Series(TIMES.astype("M8[ns]")).dt.replace_time_zone("Asia/Tokyo"),
    "Duration": pl.Series((TIMES - TIMES.min()).astype("m8[ms]")),
}
FRAMES = {f"pandas {k}": pd.DataFrame({"x": v}) for k, v in PANDAS.items()}
FRAMES |= {f"polars {k}": pl.DataFrame({"x": v}) for k, v in POLARS.items()}


def with_holes(frame, holes):
    if isinstance(frame, pd.DataFrame):
        return frame.mask(holes[:, None])
    return frame.select(pl.when(pl.Series(~holes)).then("x").alias("x"))


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_every_type_comes_back_after_saving(frame):
    first = Schema.infer(frame)
    schema = Schema.from_json(json.loads(json.dumps(first.to_json(), allow_nan=False)))
    assert schema == first == pickle.loads(pickle.dumps(first))
    assert hash(schema) == hash(first)
    codes = schema.encode(frame).codes
    samples = schema.decode(codes, RNG)
    assert type(samples) is type(frame)
    assert samples["x"].dtype == frame["x"].dtype
    assert type(samples["x"].to_list()[0]) is type(frame["x"].to_list()[0])
    np.testing.assert_array_equal(schema.encode(samples).codes, codes)
    if schema.columns[0].describe()[0] == "categorical":
        assert samples["x"].to_list() == frame["x"].to_list()

    given = {"x": frame["x"].to_list()[5]}
    assert states_given(schema, given) == {0: codes[5, 0]}
    assert schema.decode(codes[[5, 5]], RNG, given)["x"].to_list() == [given["x"]] * 2


@pytest.mark.parametrize("share", [0.3, 1])
@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_only_holes_are_filled(frame, share):
    schema, holes = Schema.infer(frame), np.random.default_rng(0).random(N) < share
    codes, holed = schema.encode(frame).codes, with_holes(frame, holes)
    expected = np.where(holes[:, None], MISSING, codes)
    certain = [np.eye(schema.sizes[0])[codes[:, 0]]]
    for filled in (
        schema.fill(holed, codes, RNG),
        fill_expected(schema, holed, certain, "mode"),
        fill_expected(schema, holed, certain, "mean"),
    ):
        assert filled["x"].dtype == holed["x"].dtype
        np.testing.assert_array_equal(schema.encode(filled).codes, codes)
        for i in np.flatnonzero(~holes)[:10]:
            assert filled["x"][int(i)] == holed["x"][int(i)]
    np.testing.assert_array_equal(schema.encode(holed).codes, expected)


TABLE = pd.DataFrame({"word": WORDS, "real": REALS, "flag": REALS > 0, "n": SMALL})


def test_columns_match_by_name_in_any_library():
    schema = Schema.infer(TABLE)
    truth = schema.encode(TABLE)
    for data in (
        TABLE[["n", "flag", "word", "real"]],
        pl.from_pandas(TABLE).select("real", "n", "word", "flag"),
        pa.Table.from_pandas(TABLE),
        TABLE.to_numpy(),
    ):
        np.testing.assert_equal(tuple(schema.encode(data)), tuple(truth))
    assert (schema.encode(TABLE.iloc[7, ::-1]).codes == truth.codes[7]).all()
    with pytest.raises(ValueError, match=r"lacks.*\['word'\].*'Word'"):
        schema.encode(TABLE.rename(columns={"word": "Word"}))
    with pytest.raises(ValueError, match=r"model lacks: \['more'\]"):
        schema.encode(TABLE.assign(more=1))


@pytest.mark.parametrize(
    "wrap",
    [
        pa.RecordBatch.from_pandas,
        nw.from_native,
        lambda f: nw.from_native(pl.from_pandas(f)),
    ],
)
def test_batches_and_wrapped_frames_match_by_name(wrap):
    schema, data = Schema.infer(TABLE), wrap(TABLE.iloc[:, ::-1])
    codes = schema.encode(TABLE).codes
    np.testing.assert_array_equal(schema.encode(data).codes, codes)
    assert Schema.infer(data).sites == schema.sites[::-1]
    holed = wrap(TABLE.assign(word=TABLE["word"].mask(REALS > 0)).iloc[:, ::-1])
    filled = schema.fill(holed, codes, RNG)
    assert type(filled).__name__ == type(holed).__name__
    np.testing.assert_array_equal(schema.encode(filled).codes, codes)


class OtherTable:
    columns = ("b", "a")

    def __array__(self, *args, **options):
        return np.eye(2, dtype=int)


@pytest.mark.parametrize(
    "convert",
    [
        dd.from_pandas,
        lambda frame: dd.from_pandas(frame.iloc[0], 1),
        lambda frame: pl.from_pandas(frame).lazy(),
        lambda frame: nw.from_native(pl.from_pandas(frame)).lazy(),
        lambda frame: nw.from_native(frame.iloc[0], series_only=True),
        lambda frame: pl.from_pandas(frame).to_struct(),
        lambda frame: pa.table(frame).to_reader(),
        lambda frame: frame.to_records(index=False),
        lambda frame: frame.to_records(index=False)[0],
        lambda frame: frame.to_dict("records"),
        lambda frame: list(frame.itertuples(index=False)),
        lambda frame: next(frame.itertuples(index=False)),
        lambda frame: [row for _, row in frame.iterrows()],
        lambda frame: OtherTable(),
    ],
)
def test_nothing_with_names_is_read_by_position(convert):
    frame = pd.DataFrame({"a": [0, 1, 1], "b": [1, 1, 0]})
    for check in (Schema.infer, Schema.infer(frame).encode):
        with pytest.raises(TypeError, match=r"column names.*collect"):
            check(convert(frame[["b", "a"]]))


def test_given_sites_add_no_density():
    schema = Schema.infer(TABLE)
    codes, log_density = schema.encode(TABLE, given=[schema.position("real")])
    np.testing.assert_array_equal(codes, schema.encode(TABLE).codes)
    np.testing.assert_allclose(log_density, 0, atol=1e-8)


def test_filling_keeps_order_index_and_ignored_columns():
    schema = Schema.infer(TABLE.assign(key=range(N)), columns={"key": "ignore"})
    query = pd.DataFrame(
        {"key": "k", "n": [2, 3], "flag": None, "real": 0.5, "word": np.nan}, ["a", "a"]
    )
    filled = schema.fill(query, np.ones((2, 4), int), RNG)
    assert list(filled.index) == ["a", "a"]
    assert filled.to_numpy().tolist() == [["k", n, True, 0.5, "low"] for n in (2, 3)]
    assert query["word"].isna().all()
    assert schema.fill(query.iloc[0], np.ones((1, 4), int), RNG)["word"] == "low"


@pytest.mark.parametrize("library", [pd, pl])
def test_filling_widens_a_type_that_cannot_hold_the_value(library):
    schema = Schema.infer(TABLE)
    query = pd.DataFrame(
        {
            "word": pd.Categorical(["mid", None]),
            "real": pd.array([1, None], "Int64"),
            "flag": np.nan,
            "n": None,
        }
    )
    query = pl.from_pandas(query) if library is pl else query
    filled = schema.fill(query, np.ones((2, 4), int), RNG)
    assert filled["word"].to_list() == ["mid", "low"]
    assert filled["flag"].to_list()[1] is True
    assert schema.encode(filled).codes[1].tolist() == [1, 1, 1, 1]


def test_every_spelling_of_a_hole():
    words = ["a", None, np.nan, pd.NA, pd.NaT, "", "  ", "b"]
    frame = pd.DataFrame({"x": pd.Series(words, dtype=object)})
    assert Schema.infer(frame).encode(frame).codes[:, 0].tolist() == [0, *[-1] * 6, 1]
    frame = pl.DataFrame({"x": [1.0, None, np.nan, 0.0], "empty": None})
    schema = Schema.infer(frame)
    assert schema.encode(frame).codes.T.tolist() == [[1, -1, -1, 0], [-1] * 4]
    assert schema.decode(np.ones((1, 2), int), RNG).rows() == [(1.0, None)]


def test_an_unseen_label_is_summed_out_at_a_cost():
    schema = Schema.infer(TABLE[["word"]])
    query = pd.DataFrame({"word": ["low", "new", " LOW "]})
    codes, log_density = schema.encode(query)
    assert codes[:, 0].tolist() == [1, MISSING, 1]
    assert -30 < log_density[1] < -15
    assert np.exp(log_density[:2]).sum() == pytest.approx(1, abs=1e-12)
    assert not schema.encode(query, unseen="missing").log_density.any()


def test_labels_that_were_seen_once_share_a_state():
    counts = np.r_[np.full(63, 20), np.ones(50, int)]
    names = np.array([f"town {i:03}" for i in range(len(counts))])
    frame = pd.DataFrame({"x": names.repeat(counts)})
    schema, truth = Schema.infer(frame), counts / counts.sum()
    assert schema.sizes == (64,)
    assert schema.labels("x") == tuple(names)
    p = np.bincount(schema.encode(frame).codes[:, 0]) / len(frame)
    np.testing.assert_allclose(schema.expand(0, p[None], 1)[0], truth)
    codes, log_density = schema.encode(pd.DataFrame({"x": names}))
    np.testing.assert_allclose(p[codes[:, 0]] * np.exp(log_density), truth)
    rare = schema.decode(np.full((50_000, 1), 63), RNG)["x"].value_counts(
        normalize=True
    )
    np.testing.assert_allclose(rare[names[63:]], truth[63:] / p[63], atol=0.004)
    hole = pd.DataFrame({"x": [None]})
    assert fill_expected(schema, hole, [p[None]], "mode")["x"][0] in names[:63]


def test_a_constant_column_has_one_label_unless_among_bits():
    assert Schema.infer(pd.DataFrame({"x": [0, 1], "y": 1})).labels("y") == (0, 1)
    assert Schema.infer(pd.DataFrame({"x": [0, 2], "y": 1})).labels("y") == (1,)
    schema = Schema.infer(pd.DataFrame({"x": ["a"], "y": [2.5]}))
    assert schema.sizes == (2, 2)
    assert schema.decode(np.array([[1, 1]]), RNG).to_numpy().tolist() == [["a", 2.5]]
    assert schema.expand(0, np.array([0.75, 0.25]), 0).tolist() == [1]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"wrod": "low"}, "'wrod'. The nearest are 'word'"),
        ({"word": "hihg"}, "'hihg' for site 'word'. The nearest are 'high'"),
        ({"n": 9}, "9 for site 'n'. The nearest are 4, 3, 2"),
        ({"real": np.inf}, "inf for site 'real'"),
        ({"real": None}, "leave the site out"),
        ({"word": ["low", "hihg"]}, "'hihg' for site 'word'"),
        ({"real": slice(1, 0)}, "runs backwards"),
        ({"real": slice(0, 1, 2)}, "cannot have a step"),
        ({"n": slice("a", None)}, "holds numbers"),
        ({"real": 1e6}, "far outside the training range"),
        ({"real": slice(1e6, None)}, "far outside the training range"),
    ],
)
def test_bad_evidence(given, message):
    with pytest.raises(ValueError, match=message):
        states_given(Schema.infer(TABLE), given)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), r"Duplicate column names: \['a'"),
        (pd.DataFrame({"a": [0.5, np.inf]}), "row 1, column 'a': inf is infinite"),
        (pl.DataFrame({"a": [[1], [2]]}), "row 0, column 'a'.*is a list"),
        (TABLE[:0], "empty"),
        (TABLE["word"], "pass a data frame"),
        (TABLE.rename(columns={"real": None}), "Column 1 has no name"),
    ],
)
def test_bad_frames(frame, message):
    with pytest.raises(ValueError, match=message):
        Schema.infer(frame)


@pytest.mark.parametrize("other", [WORDS, COUNTS, PANDAS["zoned"]])
def test_dates_are_not_compared_with_other_things(other):
    schema = Schema.infer(pd.DataFrame({"day": DAYS}))
    with pytest.raises(ValueError, match=r"row 0, column 'day'.*holds dates"):
        schema.encode(pd.DataFrame({"day": other}))
    assert states_given(schema, {"day": str(DAYS[0])}) == states_given(
        schema, {"day": DAYS[0]}
    )


def test_describe_shows_each_reading():
    columns = {"n": "continuous", "flag": "ignore"}
    lines = Schema.infer(TABLE, columns=columns).describe().splitlines()
    assert [line.split()[:2] for line in lines[1:]] == [
        ["word", "categorical"],
        ["real", "continuous"],
        ["n", "continuous"],
        ["flag", "ignore"],
    ]


def damaged(node):
    """Yield copies of JSON data, each with one part replaced by nonsense."""
    yield from ({"what": 1}, [[{}]])
    if isinstance(node, dict):
        for key, child in node.items():
            yield from ({**node, key: bad} for bad in damaged(child))
    elif isinstance(node, list) and node:
        yield from ([bad, *node[1:]] for bad in damaged(node[0]))
        yield from ([*node[:1], bad, *node[2:]] for bad in damaged(node[-1]))


def test_nonsense_json_is_refused():
    good = Schema.infer(TABLE[["word", "real"]]).to_json()
    binned = good["columns"][1]["binned"]
    wrong = [
        {"binned": binned | change}
        for change in (
            {"edges": binned["edges"][::-1]},
            {"states": [s + 1 for s in binned["states"]]},
            {"weights": [0] * len(binned["weights"])},
            {"atoms": [999]},
            {"step": -1},
        )
    ]
    cases = [good | {"columns": [good["columns"][0], column]} for column in wrong]
    cases += [
        good | {"sites": ["a"]},
        good | {"sites": ["a", "a"]},
        good | {"form": "?"},
    ]
    for case in [None, "text", *cases, *damaged(good)]:
        with pytest.raises(ValueError, match="not valid"):
            Schema.from_json(case)


@pytest.mark.parametrize("name", FRAMES)
@pytest.mark.parametrize("unseen", ["score", "missing"])
def test_a_few_rows_are_read_as_they_are_among_many(name, unseen):
    # Training on half leaves new labels, and values past the last bin.
    frame = FRAMES[name]
    schema = Schema.infer(frame[: N // 2])
    frame = nw.from_native(frame)[np.tile(np.arange(N), 3)].to_native()
    codes, logs = schema.encode(frame, unseen=unseen)
    for rows in (slice(at, at + 7) for at in range(0, N, 7)):
        few = schema.encode(frame[rows], unseen=unseen)
        assert np.array_equal(few.codes, codes[rows])
        assert np.array_equal(few.log_density, logs[rows])


@given(
    st.lists(
        st.sampled_from([-3, -1, 0, 1, 2, 2.5, 7, 300, np.nan]), min_size=1, max_size=5
    ),
    st.sampled_from([None, "continuous", "categorical"]),
)
def test_a_long_column_of_small_numbers_is_read_cell_by_cell(values, spec):
    schema = Schema.infer(pd.DataFrame({"x": [-1, 0, 2, 7] * 10}), columns=spec)
    codes, logs = schema.encode(pd.DataFrame({"x": values * 300}))
    for row, value in enumerate(values):
        one = schema.encode(pd.DataFrame({"x": [value]}))
        assert (one.codes[0, 0], one.log_density[0]) == (codes[row, 0], logs[row])
