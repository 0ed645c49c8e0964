"""Files as people save them give the clean result, or an error that says why not."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest

from quimb_att.data import MAX_LABELS, Schema

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "paid": RNG.choice(["Yes", "No"], 60),
        "kids": RNG.integers(4, size=60),
        "cost": RNG.uniform(900, 3000, size=60).round(2),
    }
)


def read(text, **options):
    return pd.read_csv(io.StringIO(text), **options)


def edited(column, row, value):
    frame = TABLE.astype(object)
    frame.loc[row, column] = value
    return frame


@pytest.mark.parametrize("decimal", ".,")
@pytest.mark.parametrize("sep", ";\t|")
def test_a_file_read_as_one_column(sep, decimal):
    text = TABLE.to_csv(sep=sep, decimal=decimal, index=False)
    with pytest.raises(ValueError, match=r"'paid.*several columns.*sep="):
        Schema.infer(read(text))
    assert Schema.infer(read(text, sep=sep, decimal=decimal)) == Schema.infer(TABLE)


@pytest.mark.parametrize("header", [None, 0])
def test_a_comma_file_read_with_another_separator(header):
    text = TABLE[["paid", "kids"]].to_csv(index=False, header=header == 0)
    with pytest.raises(ValueError, match="sep=','"):
        Schema.infer(read(text, sep=";", header=header))


@pytest.mark.parametrize("column", ["kids", "cost"])
@pytest.mark.parametrize("marker", ["?", " ?", "-", "#DIV/0!"])
def test_a_marker_among_numbers(column, marker):
    frame = edited(column, 7, marker)
    text = frame.to_csv(index=False)
    for data in (frame, read(text), pl.read_csv(io.StringIO(text))):
        with pytest.raises(ValueError, match=f"row 7, column '{column}'.*na_values"):
            Schema.infer(data)
        with pytest.raises(ValueError, match=f"row 7, column '{column}'.*not a number"):
            Schema.infer(TABLE).encode(data)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (TABLE["cost"].map(lambda v: str(v).replace(".", ",")), "decimal=','"),
        (TABLE["kids"].map("{},5".format), "decimal=','"),
        (TABLE["cost"].map("{:,.2f}".format), "convert the column to numbers"),
        (TABLE["cost"].map("${:.2f}".format), "convert the column to numbers"),
        (TABLE["cost"].map("{:.1f} kg".format), "convert the column to numbers"),
        (TABLE["cost"].astype(str), "convert the column to numbers"),
        (edited("cost", 3, "about 900")["cost"], "row 3.*'about 900'"),
        (edited("kids", 3, "two")["kids"], "row 3.*'two'"),
    ],
)
def test_numbers_read_as_text(values, message):
    with pytest.raises(ValueError, match=message) as error:
        Schema.infer(pd.DataFrame({"x": values, "y": 1}))
    assert "column 'x'" in str(error.value)


@pytest.mark.parametrize(
    "labels",
    [
        ["2", "3", "4", "5more"],
        ["1", "2", "3", "4", "5+"],
        ["1st", "2nd", "3rd", "Crew"],
        ["0-4", "5-9", "10-14", "?"],
        ["01234", "02139", "10001"],
        ["y", "n", "?"],
        ["1,2", "red, green", "a;b"],
    ],
)
def test_real_labels_are_left_alone(labels):
    schema = Schema.infer(pd.DataFrame({"x": labels * 10}))
    assert schema.labels("x") == tuple(sorted(labels))


@pytest.mark.parametrize(
    "variant", ["yes ", "YES", " Yes", "Yes.", "Yes\0", "Yes\u00a0"]
)
def test_two_spellings_of_a_label(variant):
    frame = edited("paid", 5, variant)
    for data in (frame, frame.astype({"paid": "category"})):
        with pytest.raises(ValueError, match=r"row 5, column 'paid'.*from 'Yes'"):
            Schema.infer(data)
    assert Schema.infer(frame, columns={"paid": "categorical"}).sizes[0] == 3


@pytest.mark.parametrize(
    "values",
    [
        [f"user-{i}" for i in range(60)],
        [f"It was fine, all {i} times." for i in range(60)],
        [f"{i:05}x{i}" for i in range(60)],
        RNG.permutation(np.arange(1000, 1080))[:60],
    ],
)
def test_an_id_or_free_text(values):
    frame = TABLE.assign(who=values)
    with pytest.raises(ValueError, match=r"'who' looks like an id.*'ignore'"):
        Schema.infer(frame)
    assert Schema.infer(frame, columns={"who": "ignore"}).sites == tuple(TABLE)


def test_distinct_integers_are_an_id_only_by_name_or_by_packing():
    values = RNG.integers(10**6, size=60)
    assert Schema.infer(TABLE.assign(paid=values)).sizes[0] <= 8
    with pytest.raises(ValueError, match="'user_id' looks like an id"):
        Schema.infer(TABLE.assign(user_id=values))


def test_dates_read_as_text():
    days = np.datetime64("2020-01-01") + np.arange(60)
    for style in ("%Y-%m-%d", "%d.%m.%Y", "%m/%d/%y"):
        with pytest.raises(ValueError, match=r"'day'.*parse_dates"):
            Schema.infer(TABLE.assign(day=pd.to_datetime(days).strftime(style)))


def test_rows_that_are_not_data():
    text = TABLE.to_csv(index=False)
    with pytest.raises(ValueError, match="skiprows"):
        Schema.infer(read("Report,,\n" + text))
    with pytest.raises(ValueError, match=r"row 60.*repeats the header"):
        Schema.infer(read(text + text))
    with pytest.raises(ValueError, match="skiprows=1"):
        Schema.infer(read("sep=,\n" + text))
    with pytest.raises(ValueError, match=r"row 60, column 'paid'.*totals"):
        Schema.infer(read(text + "Total,90,120000.5"))


def test_too_many_labels():
    frame = pd.DataFrame({"x": np.arange(MAX_LABELS + 1)})
    with pytest.raises(ValueError, match=f"limit is {MAX_LABELS}"):
        Schema.infer(frame, columns="categorical")
