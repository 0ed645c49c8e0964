"""Signs that data is not what it seems to be, and the errors that give the remedy."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from itertools import product

import numpy as np

from .bin_edges import MAX_BINS, is_discrete
from .cells import Cells
from .errors import NOT_A_HOLE, Faults, index_faults, show
from .steps import is_whole
from .text import find_name, loose_form, plain_form, read_number, read_time

_DAY, _YEAR = r"([0-2]?\d|3[01])(st|nd|rd|th)?", r"(1[89]|2\d)\d\d"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec)"
_MONTH += "(r?uary|ch|il|e|y|ust|[eom]+ber)?"
_OTHER_DATES = (
    rf"{_DAY}[-/]{_DAY}[-/]\d\d|\d\d[-/][01]\d[-/]\d\d",  # 31/1/24
    rf"{_DAY}\.(0\d|1[0-2])\.\d\d",  # 31.01.24, but not the version 3.1.24
    rf"{_DAY}\W+({_DAY}|(de )?[^\W\d]{{3,}}( de)?)\W+{_YEAR}",  # 31. Januar 2024
    rf"{_YEAR}\D ?{_DAY}\D ?{_DAY}\D?|{_YEAR}\d{{4}}(?=t)",  # 2024/1/31
    rf"{_YEAR}/(0\d|1[0-2])|[01]?\d[-/]{_YEAR}",  # 1/2024
    rf"({_DAY}\W*|{_YEAR}\W)?{_MONTH}\W*({_DAY}\W+([\d:]+ )?)?({_YEAR}|\d\d)",  # Jan-24
)
# What a label may look like. Any other is a "word", or an "iso" time.
_SHAPES = {
    "number": r"[-+\u2212]?(\d+\.?\d*|\.\d+)(e[-+\u2212]?\d+)?",
    "marker": r"[-?.*\u2013\u2014]{1,3}|n[/.]?a|na[nt]|<na>|null|none|missing|unknown"
    r"|\\n|-?inf|#n/a|#[a-z/0]+[!?]",
    "date": rf"([a-z]+day,? |[a-z]{{3}},? )?({'|'.join(_OTHER_DATES)})"
    r"([t,\s]+(at )?\d\d?([:.]?\d\d.*| ?[ap]m)?|z)?",
    "comma": r"[-+]?[\d.]*\d,\d+",
    "unit": r"[-+\u2212(<>'=\"]*\s?[$€£¥]?\s?[-\u2212]?[.,]?\d[\d.,'\u2019\s]*"
    r"(e[-+]?\d+)?\s?([$€£¥%]|[a-z]{1,3})?[-)\"]?",
}
_SHAPE = re.compile("|".join(f"(?P<{name}>{s})" for name, s in _SHAPES.items()))
TOTAL = re.compile(r"(grand |sub)?(totals?|sum):?")
# The error blames a cell of the first of these shapes that the column has.
_REMEDIES = {
    "word": "Correct it, or drop its row (skiprows=) if that is not data",
    "marker": "Read the file with na_values={} (polars: null_values)",
    "date": "Read the file with parse_dates= and date_format=, or write 2024-01-31",
    "unit": "Correct such values and convert the column to numbers",
    "comma": "Read the file with decimal=',' or thousands=','",
    "number": "Unless they are codes, convert the column to numbers",
    "iso": "Convert the column to dates",
}
_HOLES = {"NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>"}
_NO_HEADER = "If the file has no header, read it with header=None"
_AS_IS = "To model it as it is, pass columns={{{!r}: {!r}}}"
_MANY = 20  # Fewer values than this may all differ by chance.


def _shape(word: str) -> str:
    match = _SHAPE.fullmatch(word)
    return "iso" if read_time(word) else str(match.lastgroup) if match else "word"


def check_layout(columns: Sequence[Cells], text_indexes: int) -> None:
    """Refuse a frame whose file was split wrongly, or whose header is wrong."""
    names, last = [str(cells.site) for cells in columns], columns[-1]
    for cells, sep in product(columns, ";\t|," if len(columns) == 1 else ";\t|"):
        found = {str(level).count(sep) for level in (cells.levels or ())[:_MANY]}
        n = str(cells.site).strip().count(sep)
        in_all = len(found) == 1 and 0 not in found
        alone = in_all if isinstance(cells.site, int) else n and sep != ","
        if (in_all and n in found) or (len(columns) == 1 and alone):
            cause = f"looks like several columns joined: read the file with sep={sep!r}"
            raise ValueError(f"Column {show(cells.site)} {cause}.")
    used = [str(cells.site) for cells in columns if not cells.holes.all()]
    unnamed = sum(name.startswith("Unnamed: ") for name in used)
    # pandas makes an index of the cells for which the first line has no names.
    spilled = last.holes.all() or (last.levels and len(columns) <= text_indexes)
    short = unnamed >= max(2, len(used) - 2) or (text_indexes and spilled)
    if short or names[0].startswith("sep="):
        raise ValueError(
            f"The header {show(names)} names too few columns. Skip a title with "
            f"skiprows=1 or more, or end separators with index_col=False. {_NO_HEADER}."
        )
    if len(columns) > 1 and all(cells.levels for cells in columns):
        at = [c.values == find_name(c.site, c.levels or ()) for c in columns]
        if (rows := np.all(at, 0) & ~np.any([c.holes for c in columns], 0)).any():
            raise columns[0].error(rows, f"repeats the header. Drop it. {_NO_HEADER}")
    series = _series_among(names)
    if sum(_vote(cells) for cells in columns if cells.site not in series) > 0:
        remedy = f"{_NO_HEADER}. Otherwise rename them, or describe them in columns="
        raise ValueError(f"The column names {show(names)} look like data. {remedy}.")
    check_totals(columns)


def _series_among(names: list[str]) -> set[str]:
    """Return the names that run 0, 1, 2 or a, b, c, or are years or equal steps."""
    if " ".join(["", *names, ""]).lower() in " ".join("_abcdefghijklmnopqrstuvwxyz_"):
        return set(names)
    numbers = {name: n for name in names if (n := read_number(name)) is not None}
    x, repeated = np.array([*numbers.values()], float), f"{names[0]}.1" in numbers
    even = len(x) > 2 and x[1] > x[0] and np.allclose(np.diff(x, 2), 0) and not repeated
    counted = all(v in range(1800, 2200) for v in x) or list(x) == [*range(len(x))]
    return set(numbers) if even or counted else set()


def _vote(cells: Cells) -> float:
    """Say if a column's name is one of its cells: 1 yes, 0 unclear, -1 or -inf no."""
    if not isinstance(name := cells.site, str) or cells.holes.all() or cells.declared:
        return 0
    if re.match(rf"(?i)Unnamed: |_dup|\s*({_SHAPES['marker']})?\.?\s*$", name):
        return 0
    # Readers make a repeated name distinct with a suffix.
    names = {plain_form(name), plain_form(re.sub(r"(\.|_duplicated_)\d+$", "", name))}
    if cells.levels is not None:
        known = names & {*map(plain_form, cells.levels)}
        return 1 if known else -int(1 not in cells.counts)
    if cells.clock is not None:
        return 1 if any(map(read_time, names)) else -np.inf
    if not (numbers := [x for x in map(read_number, names) if x is not None]):
        return -np.inf
    seen = cells.seen.astype(float)
    near = [x for x in numbers if abs(x - np.median(seen)) <= 2 * np.ptp(seen)]
    # Both whole numbers, or both fractions.
    return 1 if {x % 1 == 0 for x in near} & set(np.unique(seen % 1 == 0)) else -1


def check_totals(columns: Sequence[Cells]) -> None:
    """Refuse a last row that adds up the others, or holds only a word for that."""
    ends = [cells for cells in columns if not cells.holes[-1] and len(cells.holes) > 2]
    last = [(c, c.levels[c.values[-1]]) for c in ends if c.levels]
    named = [c for c, label in last if TOTAL.fullmatch(loose_form(label))]
    named = [c for c in named if c.seen[-1] not in c.seen[:-1]]
    found = named if len(ends) == 1 < len(columns) else []
    for cells in (c for c in ends if c.levels is None and c.clock is None):
        total, rest = float(cells.values[-1]), cells.values[:-1]
        # Under its name, a total may be rounded or stale. With none it must be exact.
        slack = abs(total) * (0.1 if named else 1e-6)
        adds_up = abs(total - rest.sum(dtype=float)) <= slack
        enough = adds_up and (named or np.count_nonzero(rest) >= _MANY)
        if enough and abs(total) > abs(rest).max():
            found = [*named, cells]
    if found:
        rows = np.arange(len(found[0].holes), 0, -1) == 1
        raise found[0].error(rows, "is in what looks like a row of totals. Drop it")


def check_labels(cells: Cells) -> None:
    """Refuse labels that are numbers, dates, ids or slips."""
    levels, counts = cells.levels or (), cells.counts
    rows, few = counts.sum(), is_discrete(counts[counts > 0])
    words = [loose_form(level) for level in levels]
    shapes = np.array([_shape(word) for word in words])
    as_is = _AS_IS.format(cells.site, "categorical")
    n = Counter(shapes[counts > 0].tolist())
    numbers, dates = n["number"] + n["comma"] + n["unit"], n["iso"] + n["date"]
    # A season, such as 2011-12, may look like a month.
    seasons = all(re.fullmatch(r"\d{4}-\d\d", str(level)) for level in levels)
    are_labels = seasons or (cells.declared and few)
    are_dates = dates > numbers + n["word"] and not are_labels
    others = n["word"] + dates
    are_numbers = not cells.declared and (
        (not others and not n["unit"] and (n["comma"] or (numbers and n["marker"])))
        # A few sizes, such as "8 GB", are good labels.
        or (others <= numbers / 4 and (numbers > 12 and others if few else numbers > 2))
        or (n["number"] > 1 and 0 < counts[shapes != "number"].sum() <= rows / 50)
    )
    if are_dates or are_numbers:
        shape = next(shape for shape in _REMEDIES if n[shape])
        bad = (shapes == shape)[cells.values] & ~cells.holes
        remedy = _REMEDIES[shape].format(show(levels[cells.values[bad][0]]))
        kind = "dates (see parse_dates=)" if are_dates else "numbers"
        raise cells.error(bad, f"is text among {kind}. {remedy}. {as_is}")
    check_id(cells, np.flatnonzero(counts), counts[counts > 0])
    check_padding(cells, range(len(levels)))
    commonest: dict[str, int] = {}
    for i in np.argsort(-counts, kind="stable")[: n.total()].tolist():
        j = commonest.setdefault(words[i], i)
        # A slip is rare: under 10 cells in 100, or 100 in 10,000.
        rare = counts[i] ** 2 < counts[i] + counts[j]
        if i != j and (rare or type(levels[i]) is not type(levels[j])):
            cause = f"differs from {show(levels[j])} only in case, a full stop or type"
            raise cells.error(cells.values == i, f"{cause}. {as_is}")


def check_padding(cells: Cells, suspects: Iterable[int]) -> None:
    """Refuse a marker, among these levels, that a space hid from the file's reader."""
    for i in suspects:
        word = str((cells.levels or ())[i])
        if word not in _HOLES and word.strip() in _HOLES and cells.counts[i]:
            remedy = f"Read the file with skipinitialspace=True or na_values={word!r}"
            raise cells.error(cells.values == i, f"may be a hole. {remedy}")


class IdError(ValueError):
    """A column holds ids or free text."""


def is_named_id(site: Hashable) -> bool:
    return bool(re.search(r"(^|[\W_])(id|Id|ID)$|[a-z](Id|ID)$", plain_form(site)))


def check_id(cells: Cells, values: np.ndarray, counts: np.ndarray) -> None:
    """Refuse labels that hardly repeat, or close integers that never do."""
    n, rows, commonest = len(values), counts.sum(), values[counts.argmax()]
    kind, is_id = "categorical", n > rows * (0.9 if n <= 64 else 0.5)
    if cells.levels is None:
        ties = n * (n - 1) / 2 / (float(values[-1]) - float(values[0]) + 1)
        kind, is_id = "integer", n == rows and (ties > 9 or is_named_id(cells.site))
    if n >= _MANY and is_id:
        example = show(cells.levels[commonest] if cells.levels else commonest)
        raise IdError(
            f"Column {cells.site!r} looks like an id or free text: {n} values in "
            f"{rows} cells, such as {example}. Drop it, or pass "
            f"columns={{{cells.site!r}: 'ignore'}}. {_AS_IS.format(cells.site, kind)}."
        )


def find_strays(
    values: np.ndarray, seen: np.ndarray, sites: list[int], odd: np.ndarray
) -> Faults:
    """Find the few ``odd`` cells of an array of spins or of small integers."""
    n_odd, n_seen = odd.sum(0), seen.sum(0)
    bad, among = seen & (abs(values) != 1), "spins of -1 and +1"
    if bad.sum() >= (values == -1).sum() / 2 or bad.sum() > max(1, seen.sum() / 20):
        bad, among, marker = odd.copy(), "small integers", values.flat[odd.argmax()]
        if not (marker < 0 and is_whole(marker) and (values[odd] == marker).all()):
            # In a short array, only the other columns show that one cell is a stray.
            lone = (n_odd == 1) & (n_odd.sum() <= max(seen.sum() > 2, seen.sum() / 4))
            bad &= lone | (n_odd <= n_seen / 20)
            for i in np.flatnonzero(bad.any(0)):
                # Many odd values are a sparse amount, and a wide range is a count.
                usual, strays = values[~odd[:, i], i], np.unique(values[odd[:, i], i])
                bad[:, i] &= len(strays) <= 3 and usual.max(initial=0) < MAX_BINS
    note = f"the rest are {among}. {NOT_A_HOLE}. If it is meant, pass columns='auto'"
    return index_faults(values, bad | np.isinf(values), sites, lambda *_: note)
