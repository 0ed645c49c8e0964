"""Every column type of pandas, polars and Arrow comes back as the user's own."""

import datetime as dt
import json
from decimal import Decimal

import dateutil.tz
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from schemas import fill_expected, states_given

from quimb_att.data import MISSING, Schema

N = 120
RNG = np.random.default_rng(0)
HOLES = RNG.random(N) < 0.3
WORDS = RNG.choice(["low", "mid", "high"], N)
TENS = 10 * RNG.integers(4, size=N)
REALS = RNG.normal(size=N)
DAYS = np.datetime64("2020-01-01") + RNG.integers(900, size=N)
TIMES = DAYS + RNG.integers(86_400, size=N).astype("m8[s]")
CLOCK_TIMES = [time.time() for time in TIMES.tolist()]
PRICES = [Decimal(int(n)).scaleb(-2) for n in RNG.integers(10_000, size=N)]
FEES = [Decimal(int(n) + 1).scaleb(-2) for n in TENS]
ZONES = {
    "named offset": dt.timezone(dt.timedelta(hours=2), "CEST"),
    "odd offset": dt.timezone(-dt.timedelta(hours=3, minutes=30)),
    "utc": dt.UTC,
    "dateutil": dateutil.tz.gettz("Europe/Paris"),
    "dateutil utc": dateutil.tz.tzutc(),
    "dateutil offset": dateutil.tz.tzoffset("BRT", -10_800),
}


def zoned(zone):
    return pd.Series(TIMES).dt.tz_localize("UTC").dt.tz_convert(zone)


ARROW = {
    str(array.type): array
    for array in [
        *(pa.array(WORDS).cast(t) for t in ("string", "large_string", "string_view")),
        *(pa.array(WORDS).cast(t) for t in ("binary", "large_binary", "binary_view")),
        pa.array([word[:3].encode() for word in WORDS], pa.binary(3)),
        *(pa.array(TENS).cast(t) for t in ("int8", "uint16", "uint64")),
        *(pa.array(REALS.astype(t)) for t in ("f2", "f4", "f8")),
        pa.array(REALS > 0),
        *(pa.array(DAYS).cast(t) for t in ("date32", "date64")),
        *(
            pa.array(TIMES).cast(pa.timestamp(unit, zone))
            for unit, zone in [("s", None), ("ns", "Asia/Tokyo"), ("ms", "+05:30")]
        ),
        pa.array(TIMES - TIMES.min()),
        *(pa.array(CLOCK_TIMES, t) for t in (pa.time32("s"), pa.time64("ns"))),
        *(pa.array(PRICES, t(4, 2)) for t in (pa.decimal32, pa.decimal128)),
        pa.array(FEES, pa.decimal256(50, 2)),
        *(
            pa.array(values).dictionary_encode()
            for values in (
                WORDS,
                TENS,
                TENS / 7,
                TENS > 0,
                DAYS[TENS],
                TIMES[TENS],
                FEES,
            )
        ),
        pa.DictionaryArray.from_arrays(
            (TENS // 10).astype("i1"), ["z", "y", "x", "w", "unused"], ordered=True
        ),
        pa.array(WORDS).cast("string_view").dictionary_encode(),
        pc.run_end_encode(pa.array(TENS)),
        pa.array(REALS > 0).cast("int8").cast(pa.bool8()),
    ]
}
PANDAS = {
    **{name: zoned(zone) for name, zone in ZONES.items()},
    "sparse": pd.Series(np.where(TENS > 0, REALS, np.nan), dtype="Sparse[float]"),
    "sparse zeros": pd.Series(REALS * (TENS > 20), dtype=pd.SparseDtype(float, 0.0)),
    "sparse int": pd.Series(TENS, dtype="Sparse[int]"),
    "sparse bool": pd.Series(TENS > 0, dtype="Sparse[bool]"),
    "sparse text": pd.Series(WORDS, dtype=pd.SparseDtype(object, "low")),
    "interval": pd.Series(pd.arrays.IntervalArray.from_arrays(TENS, TENS + 5, "left")),
    "interval of times": pd.Series(
        pd.interval_range(zoned(ZONES["dateutil"])[0], periods=31)[TENS]
    ),
    "months": pd.Series(TIMES).dt.to_period("M"),
    "weeks": pd.Series(TIMES).dt.to_period("W"),
    "period category": pd.Series(TIMES).dt.to_period("Y").astype("category"),
    "int8 category": pd.Series(TENS, dtype="int8").astype("category"),
    "zoned category": zoned(ZONES["dateutil"])[TENS].astype("category"),
    "python string": pd.Series(WORDS, dtype="string[python]"),
    "float16": pd.Series(REALS, dtype="float16"),
    "decimals": pd.Series(PRICES),
    "times of day": pd.Series(CLOCK_TIMES),
    "bytes": pd.Series([word.encode() for word in WORDS]),
}
POLARS = {
    "Time": pl.Series(CLOCK_TIMES),
    "Binary": pl.Series(WORDS).cast(pl.Binary),
    "Int128": pl.Series(TENS).cast(pl.Int128),
    "Float16": pl.Series(REALS).cast(pl.Float16),
    "Decimal": pl.Series(PRICES, dtype=pl.Decimal(4, 2)),
}
COLUMNS = (
    {f"arrow {k}": v for k, v in ARROW.items()}
    | {
        f"pandas {k}": pd.Series(pd.arrays.ArrowExtensionArray(v))
        for k, v in ARROW.items()
    }
    | {f"pandas {k}": v.reset_index(drop=True) for k, v in PANDAS.items()}
    | {f"polars {k}": v for k, v in POLARS.items()}
)


def frame_of(column):
    if isinstance(column, pa.Array):
        return pa.table({"x": pa.chunked_array([column[:50], column[50:]])})
    return column.to_frame("x")


def with_holes(column):
    if isinstance(column, pl.Series):
        return column.clone().scatter(np.flatnonzero(HOLES), None)
    if isinstance(column, pa.Array):
        if pa.types.is_run_end_encoded(column.type):
            return pc.run_end_encode(with_holes(pc.run_end_decode(column)))
        gap = pa.nulls(1, column.type)
        return pa.concat_arrays(
            [gap if h else column[i : i + 1] for i, h in enumerate(HOLES)]
        )
    if isinstance(column.dtype, pd.ArrowDtype):
        holed = with_holes(column.array.__arrow_array__().chunk(0))
        return pd.Series(pd.arrays.ArrowExtensionArray(holed))
    return column[~HOLES].reindex(column.index)


def type_of(frame):
    return frame["x"].type if isinstance(frame, pa.Table) else frame["x"].dtype


def values_of(frame):
    column = frame["x"]
    if isinstance(type_of(frame), pd.ArrowDtype):
        column = column.array.__arrow_array__()
    values = column.to_pylist() if hasattr(column, "to_pylist") else column.to_list()
    return [None if pd.isna(value) else value for value in values]


def saved(schema):
    again = Schema.from_json(json.loads(json.dumps(schema.to_json(), allow_nan=False)))
    assert again == schema
    return again


@pytest.mark.parametrize("column", COLUMNS.values(), ids=COLUMNS)
def test_samples_and_evidence_have_the_users_type_and_values(column):
    frame, rng = frame_of(column), np.random.default_rng(0)
    schema, values = saved(Schema.infer(frame)), values_of(frame)
    codes, logs = schema.encode(frame)
    few = schema.encode(frame[:9])
    np.testing.assert_equal(tuple(few), (codes[:9], logs[:9]))

    seen = np.flatnonzero(codes[:, 0] >= 0)
    samples = schema.decode(codes[seen], rng)
    assert type_of(samples) == type_of(frame)
    assert type(values_of(samples)[0]) is type(values[seen[0]])
    # Rounding to the type may carry a draw over the edge of its bin.
    assert (schema.encode(samples).codes == codes[seen]).mean() > 0.95
    if schema.columns[0].describe()[0] == "categorical":
        assert values_of(samples) == values

    given = {"x": values[seen[5]]}
    assert states_given(schema, given) == {0: codes[seen[5], 0]}
    assert values_of(schema.decode(codes[seen[[5, 5]]], rng, given)) == [given["x"]] * 2


@pytest.mark.parametrize("column", COLUMNS.values(), ids=COLUMNS)
def test_filling_changes_only_the_holes(column):
    frame, holed = frame_of(column), frame_of(with_holes(column))
    schema, rng = Schema.infer(frame), np.random.default_rng(0)
    codes = schema.encode(frame).codes
    expected = np.where(HOLES[:, None], MISSING, codes)
    np.testing.assert_array_equal(schema.encode(holed).codes, expected)
    codes = codes.clip(0)
    certain = [np.eye(schema.sizes[0])[codes[:, 0]]]
    for filled in (
        schema.fill(holed, codes, rng),
        fill_expected(schema, holed, certain, "mean"),
    ):
        assert type_of(filled) == type_of(holed)
        assert (schema.encode(filled).codes == codes).mean() > 0.95
        for new, old in zip(values_of(filled), values_of(holed), strict=True):
            assert new is not None if old is None else new == old


@pytest.mark.parametrize("zone", ZONES.values(), ids=ZONES)
def test_a_zone_keeps_its_offset_and_name(zone):
    schema = saved(Schema.infer(zoned(zone).to_frame("x")))
    (time,) = values_of(schema.decode(np.array([[3]]), RNG))
    truth = time.to_pydatetime().astimezone(zone)
    assert (time.utcoffset(), time.tzname()) == (truth.utcoffset(), truth.tzname())


def test_an_ordered_dictionary_keeps_its_order():
    column = next(a for a in ARROW.values() if getattr(a.type, "ordered", False))
    samples = Schema.infer(frame_of(column)).decode(np.array([[3], [0]]), RNG)
    assert samples["x"].to_pylist() == ["w", "z"]
    assert samples["x"].chunk(0).dictionary == column.dictionary


def test_times_of_day_stay_within_the_day():
    late = [dt.time(23, minute, 7) for minute in range(60)] * 2
    schema = Schema.infer(pd.DataFrame({"x": late}))
    last = np.full((5000, 1), schema.sizes[0] - 1)
    assert min(values_of(schema.decode(last, RNG))) > dt.time(23)


def test_an_empty_column_of_floats_does_not_round_large_integers():
    schema = Schema.infer(pd.DataFrame({"x": 2**62 + TENS}))
    filled = schema.fill(pd.DataFrame({"x": [np.nan]}), np.array([[1]]), RNG)
    assert filled["x"].tolist() == [2**62 + 10]


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(("dtype", "label"), [("f4", 20240105), ("f2", 2049)])
@pytest.mark.parametrize("kept", [[], [0.5]])
def test_a_float_is_widened_for_a_whole_label(library, dtype, label, kept):
    schema = Schema.infer(library({"x": [0.5, float(label)] * 10}))
    frame = library({"x": np.array([*kept, np.nan], dtype)})
    ones = np.ones((len(frame), 1), int)
    assert values_of(schema.fill(frame, ones, RNG)) == [*kept, label]
    assert type_of(schema.fill(frame, 0 * ones, RNG)) == type_of(frame)


@pytest.mark.parametrize("dtype", ["Int8", "int8[pyarrow]"])
def test_a_narrow_integer_is_widened_for_a_label_or_evidence(dtype):
    frame = pd.DataFrame({"x": pd.array([1, None], dtype)})
    schema = Schema.infer(frame, columns=[1, 300])
    assert values_of(schema.fill(frame, np.array([[0], [1]]), RNG)) == [1, 300]
    assert values_of(schema.decode(np.array([[1]]), RNG)) == [300]
    schema = Schema.infer(pd.DataFrame({"x": pd.array([*range(99)] * 2, dtype)}))
    assert values_of(schema.decode(np.array([[7]]), RNG, {"x": 300})) == [300]


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table, np.asarray])
@pytest.mark.parametrize("sign", [1, -1])
def test_nanosecond_times_stay_within_their_range(library, sign):
    ticks = sign * (2**63 - 1 - 10**14 * np.r_[np.zeros(50, int), 1:100])
    times = ticks.view("M8[ns]")
    data = times[:, None] if library is np.asarray else library({"x": times})
    schema = Schema.infer(data)
    codes = np.arange(schema.sizes[0]).repeat(200)[:, None]
    drawn = np.asarray(schema.decode(codes, RNG)).ravel()
    assert drawn.dtype == times.dtype
    assert (sign * drawn.view(int) > 9 * 10**18).all()
    assert (abs(drawn.view(int) - ticks[0]) < 5000).sum() >= 200


def test_ordinary_columns_are_saved_with_no_optional_fields():
    frame = pd.DataFrame({"x": REALS, "word": pd.Categorical(WORDS)})
    data = Schema.infer(frame.assign(time=zoned("Asia/Tokyo"))).to_json()
    assert not {"layout", "decimals", "repeats"} & set(data["columns"][0]["binned"])
    assert [entry["dtype"] for entry in data["dtypes"]] == [
        {"name": "Float64", "args": [], "pandas": "float64"},
        {"name": "Categorical", "args": ["high", "low", "mid"], "pandas": "category"},
        {
            "name": "Datetime",
            "args": ["s", "Asia/Tokyo"],
            "pandas": "datetime64[s, Asia/Tokyo]",
        },
    ]


def test_a_given_time_is_not_clipped_to_nanoseconds():
    times, far = TIMES.astype("M8[ns]"), dt.datetime(2500, 1, 1, 12)
    for data in (times[:, None], pd.DataFrame({0: times})):
        drawn = Schema.infer(data).decode(np.array([[0]]), RNG, {0: far})
        assert np.asarray(drawn).tolist() == [[far]]


def test_the_last_microsecond_stays_in_the_year_9999():
    texts = ["9999-12-31 23:59:59.999999", "2020-01-01 00:00:00.000005"]
    schema = Schema.infer(pd.DataFrame({"x": texts * 9}))
    assert values_of(schema.decode(np.array([[1], [0]]), RNG)) == texts


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.table])
def test_zoned_times_as_labels_keep_their_instant(library):
    times = zoned("Asia/Tokyo")[TENS].reset_index(drop=True)
    frame, holed = (library(t.to_frame("x")) for t in (times, times.mask(HOLES)))
    schema = Schema.infer(frame, columns="categorical")
    codes = schema.encode(frame).codes
    for made in (schema.decode(codes, RNG), schema.fill(holed, codes, RNG)):
        assert (type_of(made), values_of(made)) == (type_of(frame), values_of(frame))


def test_a_stated_word_among_integers_can_be_sampled():
    schema = Schema.infer(pd.DataFrame({"x": [1, 2]}), columns=[1, 2, "other"])
    assert values_of(schema.decode(np.array([[0], [2]]), RNG)) == [1, "other"]
