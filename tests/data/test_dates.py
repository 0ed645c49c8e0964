"""ISO 8601 text is read as the times that pandas reads, and written as it came."""

import datetime as dt
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from schemas import fill_expected, states_given

import quimb_att as att
from quimb_att.data import Schema

N = 150
RNG = np.random.default_rng(0)
TIMES = pd.Series(
    np.datetime64("2021-01-01", "us")
    + RNG.integers(9 * 10**13, size=N).astype("m8[us]")
)
STYLES = [
    "%Y-%m-%d",
    "%Y-%m-%d %H:%M",
    "%Y-%m-%dT%H:%M:%S",
    "%Y-%m-%d %H:%M:%S.%f",
    "%Y-%m-%dT%H:%M:%S.%f000Z",
    "%Y-%m-%dT%H:%M:%S+05:30",
    "%Y-%m-%d %H:%M:%S -0800",
    "%Y-%m-%d %H:%M:%S+00",
]


def parsed(texts):
    zoned = bool(re.search(r":\d\d.*[-+Z]", texts.dropna().iloc[0]))
    times = pd.to_datetime(texts, format="ISO8601", utc=zoned)
    return pd.DataFrame({"x": times})


def digitless(texts):
    return {re.sub(r"\d", "0", text) for text in texts}


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("style", STYLES)
def test_iso_text_is_read_as_times_and_written_as_it_came(style, library):
    texts = TIMES.dt.strftime(style)
    frame, clean = library({"x": texts.tolist()}), parsed(texts)
    schema, truth = Schema.from_json(Schema.infer(frame).to_json()), Schema.infer(clean)
    codes, logs = truth.encode(clean)
    for model in (schema, truth):
        for data in (frame, clean):
            np.testing.assert_equal(tuple(model.encode(data)), (codes, logs))
            np.testing.assert_equal(
                tuple(model.encode(data[:3])), (codes[:3], logs[:3])
            )
        assert states_given(model, {"x": texts[4]}) == {0: codes[4, 0]}

    drawn, expected = (
        s.decode(codes, np.random.default_rng(0)) for s in (schema, truth)
    )
    drawn = pd.Series(np.asarray(drawn["x"]))
    assert digitless(drawn) == digitless(texts)
    assert (parsed(drawn)["x"] == expected["x"]).all()
    for value in (texts[4], clean["x"][4]):
        assert (
            np.asarray(schema.decode(codes[[4]], RNG, {"x": value})["x"])[0] == texts[4]
        )


@pytest.mark.parametrize("style", STYLES)
def test_holes_are_filled_in_the_form_of_their_own_column(style):
    texts, holes = TIMES.dt.strftime(style), np.arange(N) % 4 == 0
    frame, clean = texts.to_frame("x"), parsed(texts)
    for schema in (Schema.infer(frame), Schema.infer(clean)):
        codes = schema.encode(clean).codes
        certain = [np.eye(schema.sizes[0])[codes[:, 0]]]
        for holed in (frame.mask(holes[:, None], " "), clean.mask(holes[:, None])):
            for filled in (
                schema.fill(holed, codes, RNG),
                fill_expected(schema, holed, certain, "mean"),
            ):
                assert filled["x"].dtype == holed["x"].dtype
                assert (filled["x"] == holed["x"])[~holes].all()
                np.testing.assert_array_equal(schema.encode(filled).codes, codes)
    empty = pd.DataFrame({"x": [np.nan] * N})
    assert digitless(Schema.infer(frame).fill(empty, codes, RNG)["x"]) == digitless(
        texts
    )


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.datetimes(dt.datetime(1900, 1, 1), dt.datetime(2100, 1, 1)),
            st.sampled_from(["minutes", "seconds", "milliseconds", "microseconds"]),
            st.sampled_from("T "),
            st.sampled_from(["Z", "+02:00", "-09:30"]),
        ),
        min_size=1,
        max_size=30,
    ),
    st.booleans(),
)
def test_mixed_precisions_and_offsets(cells, zoned):
    texts = pd.Series(
        [time.isoformat(sep, unit) + zone * zoned for time, unit, sep, zone in cells]
    )
    schema, clean = Schema.infer(texts.to_frame("x")), parsed(texts)
    assert schema.columns[0].edges == Schema.infer(clean).columns[0].edges
    codes = schema.encode(clean).codes
    assert np.array_equal(schema.encode(schema.decode(codes, RNG)).codes, codes)


def test_months_have_probabilities_that_sum_to_one():
    frame = TIMES.dt.strftime("%Y-%m").to_frame("x")
    schema = Schema.infer(frame)
    months = np.arange("1990-01", "2060-01", dtype="M8[M]").astype(str)
    codes, logs = schema.encode(pd.DataFrame({"x": months}))
    np.testing.assert_allclose(np.bincount(codes[:, 0], np.exp(logs)), 1, atol=1e-5)
    assert digitless(schema.decode(codes, RNG)["x"]) == {"0000-00"}


def test_dates_in_arrays_categories_and_stated_columns():
    texts = TIMES.dt.strftime("%Y-%m-%d")
    truth = Schema.infer(parsed(texts))
    codes = truth.encode(parsed(texts)).codes
    for data in (texts.to_numpy(str)[:, None], texts.astype("category").to_frame("x")):
        for columns in (None, "continuous"):
            schema = Schema.infer(data, columns=columns)
            samples = schema.decode(codes, RNG)
            assert digitless(np.ravel(samples)) == {"0000-00-00"}
            assert np.array_equal(truth.encode(samples).codes, codes)


def test_samples_near_the_last_date_are_dates():
    days = np.datetime64("9999-12-31") - 3 * np.arange(60)
    schema = Schema.infer(pd.DataFrame({"x": days.astype(str)}))
    drawn = schema.decode(np.full((5000, 1), schema.sizes[0] - 1), RNG)["x"]
    assert drawn.min() > "9999"


def test_a_trend_in_dates_left_as_text_is_learned(tmp_path):
    day = np.random.default_rng(0).integers(365, size=1500)
    dates = (np.datetime64("2023-01-01") + day).astype(str)
    frame = pd.DataFrame({"day": dates, "sales": day + RNG.normal(0, 10, len(day))})
    tn = att.BornTree.from_data(frame, seed=0).optimize(frame, seed=0, progbar=False)
    tn.save(tmp_path / "sales.att")
    drawn = att.load(tmp_path / "sales.att").sample(1000, seed=0)
    assert pd.to_datetime(drawn["day"]).astype("int64").corr(drawn["sales"]) > 0.9


@pytest.mark.parametrize("distinct", [1, 4, N])
@pytest.mark.parametrize(
    "style",
    [
        *("%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d.%m.%y", "%d-%m-%Y", "%Y/%m/%d"),
        *("%d %b %Y", "%d-%b-%y", "%B %d, %Y", "%A, %d %B %Y", "%d%b%Y", "%b-%y"),
        *("%B %Y", "%m/%Y", "%Y年%m月%d日", "%d. März %Y", "%d de enero de %Y"),
        *("%m/%d/%Y %I:%M %p", "%a %b %d %H:%M:%S %Y", "%Y%m%dT%H%M%SZ", "%Y.%m.%d"),
        *("%a, %d %b %Y %H:%M:%S GMT", "%Y-%m-%d %H:%M CET", "%Y-%b-%d", "%Y-1-%d"),
    ],
)
def test_other_spellings_are_refused(style, distinct):
    frame = TIMES[np.arange(N) % distinct].dt.strftime(style).to_frame("x")
    for check in (Schema.infer, Schema.infer(TIMES.to_frame("x")).encode):
        with pytest.raises(ValueError, match=r"column 'x'.*parse_dates="):
            check(frame)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("?", "na_values"),
        ("31/01/2022", "parse_dates="),
        ("2022-02-30", "parse_dates="),
        ("soon", "'soon'"),
        ("2022-01-31T12:00Z", "time zone"),
    ],
)
def test_one_odd_cell_among_dates(cell, message):
    frame = TIMES.dt.strftime("%Y-%m-%d").to_frame("x")
    schema, frame.loc[9, "x"] = Schema.infer(frame), cell
    for check in (Schema.infer, schema.encode):
        with pytest.raises(ValueError, match=f"column 'x'.*{message}"):
            check(frame)


@pytest.mark.parametrize(
    "labels",
    [
        ["1.2.3", "1.10.12", "2.0.1"],
        ["4-4-2", "4-3-3", "3-5-2"],
        ["2009-10", "2010-11", "2011-12", "2012-13"],
        ["March", "May", "June"],
        ["market 10", "market 11", "novel 12"],
        ["2024-01-31 release", "2024-02-29 release"],
    ],
)
def test_labels_that_resemble_dates(labels):
    schema = Schema.infer(pd.DataFrame({"x": labels * 10}))
    assert schema.labels("x") == tuple(sorted(labels))
