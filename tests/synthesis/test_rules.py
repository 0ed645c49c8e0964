"""Rules are found where they were put, and nowhere else."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from quimb_att import Schema
from quimb_att.synthesis import AtLeast, Fixed, FixedValue, Sum
from quimb_att.synthesis.keeping import find_rules, keeper_of
from quimb_att.synthesis.table import Table

seeded = settings(max_examples=15, deadline=None, derandomize=True)
seeds, sizes = st.integers(0, 2**32), st.sampled_from([300, 1000, 4000])


def table_of(**columns):
    frame = pd.DataFrame(columns)
    schema = Schema.infer(frame, missing="value")
    return Table.of(schema, schema.cells(frame))


def rules_of(**columns):
    return find_rules(table_of(**columns))


def bystanders(rng, n):
    return {"z": rng.normal(0, 500, n), "colour": rng.choice(list("rgb"), n)}


@seeded
@given(seeds, st.sampled_from([12, 40, 300, 3000]), st.floats(0, 0.97), st.booleans())
def test_related_columns_with_no_rule_get_none(seed, n, link, holes):
    rng = np.random.default_rng(seed)
    x = link**0.5 * rng.normal(size=(n, 1)) + (1 - link) ** 0.5 * rng.normal(
        size=(n, 6)
    )
    frame = pd.DataFrame(x + rng.normal(0, 1, 6)).add_prefix("x")
    frame["skewed"], frame["count"] = rng.lognormal(size=n), rng.poisson(3, n)
    frame["noisy"] = np.where(x[:, 0] + rng.normal(size=n) > 0, "high", "low")
    frame["rare"] = np.where(rng.random(n) < 0.003, "yes", "no")
    frame["group"] = rng.integers(max(2, n // 20), size=n) % 30
    assert rules_of(**frame.mask(rng.random(frame.shape) < 0.1 * holes)) == []


@seeded
@given(seeds, sizes, st.sampled_from([0, 0.003]), st.sampled_from([0, 0.1]))
def test_a_sum_is_found_through_slips_and_holes(seed, n, slips, holes):
    rng = np.random.default_rng(seed)
    price, tax, off = (rng.gamma(3, scale, n).round(2) for scale in (20, 4, 2))
    total = (price + tax - off).round(2)
    total[: int(slips * n)] *= 10
    tax[rng.random(n) < holes] = np.nan
    table = table_of(off=off, total=total, price=price, tax=tax, **bystanders(rng, n))
    sums = [rule for rule in find_rules(table) if isinstance(rule, Sum)]
    assert sums == [Sum("total", ("price", "tax"), ("off",))]
    keeper = keeper_of(sums[0], table)
    assert keeper.low == keeper.high == 0


@seeded
@given(seeds, sizes, st.sampled_from([(0, 60), (10, 20), (1, 3)]))
def test_a_time_that_follows_another(seed, n, minutes):
    rng = np.random.default_rng(seed)
    start = np.datetime64("2024-01-01", "s") + rng.integers(10**7, size=n)
    end = start + 60 * rng.integers(*minutes, n)
    found = rules_of(end=end, start=start, **bystanders(rng, n))
    assert found == [AtLeast("end", "start")]


def test_a_number_of_days_between_two_dates():
    rng = np.random.default_rng(0)
    came = np.datetime64("2020-01-01") + rng.integers(900, size=800)
    nights = rng.poisson(4, 800) + 1
    found = rules_of(came=came, nights=nights, left=came + nights)
    assert found == [Sum("left", ("came", "nights"), unit="day")]


def test_a_chain_of_orders_lists_only_its_links():
    a, b, c = np.sort(np.random.default_rng(0).normal(size=(3, 2000)), 0)
    assert set(rules_of(c=c, a=a, b=b)) == {AtLeast("b", "a"), AtLeast("c", "b")}


@seeded
@given(seeds, sizes)
def test_labels_and_holes_that_others_fix(seed, n):
    rng = np.random.default_rng(seed)
    city, age = rng.integers(24, size=n), rng.uniform(0, 90, n)
    pool = rng.random(n) < 0.3
    found = rules_of(
        city=[f"c{i}" for i in city],
        state=np.where(rng.random(n) < 0.1, None, [f"s{i}" for i in city // 3]),
        country=[f"n{i}" for i in city // 12],
        age=age,
        adult=age >= 18,
        pool=pool,
        depth=np.where(pool, rng.normal(-200, 0.3, n), np.nan),
    )
    assert set(found) == {
        Fixed("state", "city"),
        Fixed("country", "state"),
        Fixed("adult", "age"),
        FixedValue("depth", None, "pool"),
    }


def test_copies_of_rows_fix_nothing():
    rng = np.random.default_rng(0)
    columns = {"x": rng.normal(size=300), **bystanders(rng, 300)}
    assert rules_of(**{name: np.tile(own, 3) for name, own in columns.items()}) == []


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (AtLeast("a", "b"), "100% of the rows break the rule a >= b"),
        (AtLeast("a", "colour"), "'colour' holds a label"),
        (AtLeast("a", "aa"), "Unknown site"),
        (Sum("a", ("b", "b")), "names a column twice"),
        (Fixed("a", "a"), "names a column twice"),
        (FixedValue("colour", "pink", "a"), "Unknown value 'pink'"),
    ],
)
def test_a_rule_that_cannot_hold_is_refused(rule, message):
    a = np.linspace(0, 1, 50)
    with pytest.raises(ValueError, match=message):
        keeper_of(rule, table_of(a=a, b=a + 1, colour=["red", "blue"] * 25))
