"""Files as people save them give the clean result, or an error that says why not."""

import io
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from schemas import states_given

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
        (TABLE["cost"].astype(int).astype(str), "convert the column to numbers"),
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


@pytest.mark.parametrize("variant", ["yes ", "YES", "Yes."])
def test_a_rare_spelling_of_a_label(variant):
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
    assert len(Schema.infer(TABLE.assign(paid=values)).labels("paid")) <= 8
    with pytest.raises(ValueError, match="'user_id' looks like an id"):
        Schema.infer(TABLE.assign(user_id=values))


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


def assert_same_reading(schema, data, truth, clean):
    np.testing.assert_equal(tuple(schema.encode(data)), tuple(truth.encode(clean)))


@pytest.mark.parametrize("column", ["kids", "cost", "flag"])
@pytest.mark.parametrize("blank", [" ", "\t", "\u00a0", "\u3000 ", "\u200b"])
def test_a_blank_among_numbers_is_a_hole(column, blank):
    table = TABLE.assign(flag=TABLE["kids"] > 1).astype(object)
    table.loc[7, column] = None
    clean = read(table.to_csv(index=False))
    table.loc[7, column] = blank
    text = table.to_csv(index=False)
    truth, typed = Schema.infer(clean), read(text)
    codes, rng = truth.encode(clean).codes.clip(0), np.random.default_rng
    for data in (table, typed, pl.read_csv(io.StringIO(text))):
        schema = Schema.infer(data)
        assert schema.columns == truth.columns
        assert_same_reading(truth, data, truth, clean)
        assert_same_reading(truth, data[6:9], truth, clean[6:9])
        for make in (
            lambda s, _: s.decode(codes, rng(0)),
            lambda s, d: s.fill(d, codes, rng(0)),
        ):
            assert (
                make(schema, data)[column].to_list()
                == make(truth, clean)[column].to_list()
            )


def test_numbers_stay_numbers_when_a_split_leaves_out_their_blank():
    typed = read(edited("cost", 0, " ").to_csv(index=False))
    assert Schema.infer(typed[1:]) == Schema.infer(TABLE[1:])


def test_the_cell_that_is_no_number_is_blamed():
    values = [*np.arange(5000) / 8, " ", "twelve"]
    frame = pd.DataFrame({"x": values}).astype(str)
    for check in (Schema.infer, Schema.infer(frame[:-1]).encode):
        with pytest.raises(ValueError, match=r"row 5001.*'twelve'"):
            check(frame)


CITIES = pd.DataFrame(
    {"größe": [1, 2] * 30, "the city": ["São Paulo", "Zürich", "ガ区"] * 20}
)
SPACES = st.text(" \t\u00a0\u2009\u3000", max_size=2)
RETYPED = st.tuples(
    SPACES,
    SPACES,
    st.text(" \u00a0", min_size=1),
    st.sampled_from(["NFC", "NFD", "NFKC", "NFKD"]),
)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(RETYPED, st.integers(1, 40))
def test_spaces_and_normal_forms_give_the_clean_result(way, every):
    def retype(text):
        before, after, between, form = way
        return before + unicodedata.normalize(form, text).replace(" ", between) + after

    typed = CITIES.copy()
    typed.loc[::every, "the city"] = typed["the city"][::every].map(retype)
    typed = typed.rename(columns=retype)
    truth, schema = Schema.infer(CITIES), Schema.infer(typed)
    assert schema.columns == truth.columns
    assert schema.sites == tuple(typed)
    assert_same_reading(truth, typed.iloc[:, ::-1], truth, CITIES)
    assert_same_reading(schema, CITIES[:5], truth, CITIES[:5])
    assert states_given(truth, {retype("the city"): retype("Zürich")}) == {1: 1}
    assert Schema.infer(typed, columns={"größe": "ignore"}).sizes == (3,)

    categories = typed.astype("category")
    schema = Schema.infer(categories)
    assert schema.sizes == truth.sizes
    assert schema.decode(schema.encode(CITIES).codes, RNG).notna().all(axis=None)


def test_wide_letters_are_a_normal_form_and_powers_are_not():
    frame = pd.DataFrame({"x": ["A1", "A1", "\uff21\uff11", "10² m", "102 m"] * 9})
    assert Schema.infer(frame).labels("x") == ("102 m", "10² m", "A1")


def test_labels_kept_as_they_are_keep_their_own_states():
    labels = ["2024-01-31", "2024-01-31 ", "red", "red "]
    frame = pd.DataFrame({"x": labels})
    schema = Schema.infer(frame, columns="categorical")
    assert schema.encode(frame).codes[:, 0].tolist() == [0, 1, 2, 3]
    assert [states_given(schema, {"x": label})[0] for label in labels] == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "counts",
    [{"A": 100, "a": 100}, {"A": 950, "a": 50}, {"AA": 81, "Aa": 18, "aa": 12}],
)
def test_common_spellings_are_different_labels(counts):
    frame = pd.DataFrame({"x": np.repeat(list(counts), list(counts.values()))})
    states = Schema.infer(frame).encode(frame).codes[:, 0]
    assert np.bincount(states).tolist() == list(counts.values())


@pytest.mark.parametrize("label", ["sum", "Total"])
def test_a_last_row_is_a_total_only_if_it_adds_up(label):
    assert label in Schema.infer(edited("paid", 59, label)).labels("paid")
    sums = f"{TABLE['kids'].sum()},{TABLE['cost'].sum():.2f}"
    text = TABLE.to_csv(index=False)
    for name in (label, "Summe", ""):
        with pytest.raises(ValueError, match=r"row 60.*totals"):
            Schema.infer(read(f"{text}{name},{sums}"))
    with pytest.raises(ValueError, match=r"row 60.*totals"):
        Schema.infer(TABLE).encode(read(f"{text}{label},{sums}"))


DAYS = (np.datetime64("2020-01-01") + RNG.integers(900, size=60)).astype(str)
HEADLESS = {
    "mixed": TABLE,
    "reals": pd.DataFrame(RNG.normal(size=(60, 3))),
    "counts": pd.DataFrame(RNG.poisson(50, size=(60, 2))),
    "bits": pd.DataFrame(RNG.integers(2, size=(60, 12))),
    "zeros first": pd.DataFrame(np.tril(np.ones((60, 4), int), -1)),
    "votes": pd.DataFrame(RNG.choice(["y", "n", "?"], (60, 16))),
    "words": pd.DataFrame({0: TABLE["paid"], 1: RNG.choice(["red", "blue"], 60)}),
    "dates": pd.DataFrame({0: DAYS, 1: DAYS[::-1]}),
    "dated": TABLE.assign(day=DAYS),
    "a hole first": edited("kids", 0, None),
}


@pytest.mark.parametrize("table", HEADLESS.values(), ids=HEADLESS)
def test_a_file_with_no_header(table):
    text = table.to_csv(index=False, header=False)
    for data in (read(text), pl.read_csv(io.StringIO(text))):
        with pytest.raises(ValueError, match="header=None"):
            Schema.infer(data)
    schema = Schema.infer(read(text, header=None))
    with pytest.raises(ValueError, match="header=None"):
        schema.encode(read(text))


@pytest.mark.parametrize(
    "names",
    [
        ["0", "1", "2"],
        ["10", "20", "30"],
        ["1990", "2000", "2005"],
        ["50417", "90210", "31337"],
        ["2024-01-31", "2024-02-29", "2024-03-31"],
        ["weight", "17", "4"],
    ],
)
def test_names_may_be_numbers_or_dates(names):
    frame = pd.DataFrame(
        np.random.default_rng(0).integers(3000, size=(60, 3)), columns=names
    )
    assert Schema.infer(frame).sites == tuple(names)


def test_a_header_with_fewer_names_than_cells():
    header, *rows = TABLE.to_csv(index=False).splitlines()
    with pytest.raises(ValueError, match="skiprows"):
        Schema.infer(read("\n".join(["Report", header, *rows])))
    with pytest.raises(ValueError, match="index_col=False"):
        Schema.infer(read(header + "\n" + ",\n".join([*rows, ""])))
    padded = read(",\n".join([header, *rows, ""]))
    assert_same_reading(Schema.infer(padded), padded, Schema.infer(TABLE), TABLE)
    assert_same_reading(Schema.infer(TABLE), padded, Schema.infer(TABLE), TABLE)


def test_one_error_names_every_faulty_column():
    frame = edited("cost", 3, "?").assign(key=range(60), huge=np.inf, day="31/01/2024")
    with pytest.raises(ValueError, match="4 columns") as error:
        Schema.infer(frame)
    assert all(
        repr(site) in str(error.value) for site in ("cost", "key", "huge", "day")
    )
    for rows in (5, 60):
        with pytest.raises(
            ValueError, match=r"(?s)row 0, column 'kids'.*row 3, column 'cost'"
        ):
            Schema.infer(TABLE).encode(
                edited("cost", 3, "?").assign(kids="many")[:rows]
            )

    bits = np.random.default_rng(0).integers(2, size=(100, 30)).astype(float)
    schema, bits[np.arange(25), np.arange(25)] = Schema.infer(bits), 0.5
    for check in (Schema.infer, schema.encode):
        with pytest.raises(
            ValueError, match=r"(?s)row 19, column 19.*20, 21, 22, 23, 24"
        ):
            check(bits)


def test_a_marker_that_a_space_hid_from_the_reader():
    text = "kids, paid\n" + "1, Yes\n2, NA\n0, No\n" * 20
    with pytest.raises(ValueError, match=r"row 1.*skipinitialspace"):
        Schema.infer(read(text))


def test_a_format_1_schema_keeps_labels_with_spaces_and_iso_text():
    levels = [" red", "2024-01-31", "red", "red "]
    column = {"levels": levels, "states": [0, 1, 2, 3], "shares": [1.0] * 4}
    schema = Schema.from_json(
        {
            "sites": [" x"],
            "columns": [{"categorical": column | {"numeric": False}}],
            "form": "pandas",
            "dtypes": [{"dtype": {"name": "String", "args": [], "pandas": "str"}}],
            "ignored": [],
        }
    )
    frame = pd.DataFrame({" x": levels * 10})
    codes = schema.encode(frame).codes
    assert codes[:, 0].tolist() == [0, 1, 2, 3] * 10
    pd.testing.assert_frame_equal(schema.decode(codes, RNG), frame)


@pytest.mark.parametrize("marker", [" NA", "NA ", "\u00a0null"])
def test_a_padded_marker_is_not_taken_for_a_label(marker):
    frame, schema = edited("paid", 5, marker), Schema.infer(TABLE)
    for check in (Schema.infer, schema.encode, lambda f: schema.encode(f[:9])):
        with pytest.raises(ValueError, match=r"row 5, column 'paid'.*na_values"):
            check(frame)
    assert schema.encode(frame, unseen="missing").codes[5, 0] == -1
    countries = Schema.infer(pd.DataFrame({"x": ["NA", "null", "ZA"] * 9}))
    assert countries.encode(pd.DataFrame({"x": [marker]})).codes[0, 0] >= 0
