"""Signs that a column of text is not the labels that it seems to be."""

import re
import unicodedata
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from .cells import Cells, is_number
from .errors import show

_MARKERS = frozenset(
    {"?", "??", "-", "--", "\u2013", "\u2014", ".", "..", "*", "na", "n/a", "n.a"}
    | {"nan", "<na>", "null", "none", "missing", "unknown", "\\n", "inf", "-inf"}
    | {"#n/a", "#value!", "#div/0!", "#num!", "#ref!"}
)
_INVISIBLE = dict.fromkeys(map(ord, "\0\u00ad\u200b\ufeff"))
_TOTALS = frozenset({"total", "totals", "total:", "grand total", "sum"})
# Digits with separators, signs, brackets, a currency or a short unit around them.
_DRESSED_NUMBER = re.compile(
    r"[-+\u2212(<>'=\"]*\s?[$€£¥]?\s?[-\u2212]?[.,]?\d[\d.,'\u2019\s]*(e[-+]?\d+)?"
    r"\s?([$€£¥%]|[a-z]{1,3})?[-)\"]?"
)
_DECIMAL_COMMA = re.compile(r"[-+]?[\d.]*\d,\d+")
_DATE = re.compile(
    r"\d{1,4}[-/.](\d\d?|[A-Za-z]{3})[-/.]\d{1,4}|\w+ \d{1,2}, \d{4}|\d{1,2} \w+ \d{4}"
)


def spelling(label: Any) -> str:
    """Return a label without the case, spacing and precision that vary by accident."""
    if isinstance(label, float):
        label = int(label) if label.is_integer() else f"{label:.6g}"
    word = unicodedata.normalize("NFKC", str(label)).casefold().translate(_INVISIBLE)
    word = " ".join(word.split())
    return word[:-1] if word[-1:] == "." and word[-2:-1].isalpha() else word


def _keep(site: Hashable) -> str:
    return f"To keep its labels as they are, pass columns={{{site!r}: 'categorical'}}"


def identifier_error(site: Hashable, evidence: str, kind: str) -> ValueError:
    """Return the error for a column that names rows rather than describing them."""
    return ValueError(
        f"Column {site!r} looks like an id or free text: {evidence}. Leave it out: "
        f"drop it from the data, or pass columns={{{site!r}: 'ignore'}}. To model it "
        f"anyway, pass columns={{{site!r}: {kind!r}}}."
    )


def check_layout(columns: Sequence[Cells]) -> None:
    """Refuse a frame whose file was split wrongly, or has rows that are not data."""
    _check_separator(columns)
    _check_header(columns)
    for cells in columns:
        if cells.levels and len(cells.values) > 2 and not cells.holes[-1]:
            last = (cells.values == cells.values[-1]) & ~cells.holes
            if last.sum() == 1 and spelling(cells.levels[cells.values[-1]]) in _TOTALS:
                cause = f"looks like a row of totals. Drop it. {_keep(cells.site)}"
                raise cells.error(last, cause)


def _check_separator(columns: Sequence[Cells]) -> None:
    for cells in columns:
        sample = [str(level) for level in (cells.levels or ())[:200]]
        for sep in ";\t|,":
            n_seps = {level.count(sep) for level in sample}
            in_name = str(cells.site).count(sep)
            if len(columns) > 1:
                unsplit = in_name and n_seps == {in_name} and sep != ","
            elif isinstance(cells.site, int):
                unsplit = len(n_seps) == 1 and 0 not in n_seps
            else:
                unsplit = in_name and (sep != "," or n_seps == {in_name})
            if unsplit:
                raise ValueError(
                    f"Column {show(cells.site)} looks like several columns joined by "
                    f"{sep!r}: read the file again with the separator sep={sep!r}."
                )


def _check_header(columns: Sequence[Cells]) -> None:
    if str(columns[0].site).startswith("sep="):
        raise ValueError(
            f"Column {columns[0].site!r} is a spreadsheet's note of its separator, not "
            "a header. Read the file again with skiprows=1."
        )
    used = [cells.site for cells in columns if not cells.holes.all()]
    unnamed = [site for site in used if re.fullmatch(r"Unnamed: \d+", str(site))]
    if len(unnamed) > 1 and len(unnamed) >= len(used) - 2:
        raise ValueError(
            f"Column {unnamed[0]!r} and {len(unnamed) - 1} more have no name: the "
            "header is probably not the file's first line. Read it with skiprows=."
        )
    if len(columns) > 1 and all(c.site in (c.levels or ()) for c in columns):
        repeats = [c.values == (c.levels or ()).index(c.site) for c in columns]
        if (rows := np.logical_and.reduce(repeats) & ~columns[0].holes).any():
            raise columns[0].error(rows, "repeats the header. Drop that row")


def check_numbers(cells: Cells, counts: np.ndarray, few: bool) -> None:
    """Refuse numbers that were read as text.

    ``few`` says that, as numbers, they would have been read as labels anyway.
    """
    levels = cells.levels or ()
    # The commonest labels settle it, however long the column.
    top = np.argsort(-counts, kind="stable")[:2000]
    words = {i: spelling(levels[i]) for i in top.tolist() if counts[i]}
    plain = {i for i, word in words.items() if is_number(word)}
    dressed = {i for i, word in words.items() if _DRESSED_NUMBER.fullmatch(word)}
    dressed -= {i for i in dressed if _DATE.fullmatch(words[i])}
    commas = {i for i in dressed if _DECIMAL_COMMA.fullmatch(words[i])}
    markers = {i for i, word in words.items() if word in _MARKERS}
    numbers = plain | dressed
    others = words.keys() - numbers - markers
    n_other = counts[list(words.keys() - plain)].sum()

    if commas and not others and commas | plain == numbers:
        culprits, cause = commas, "a comma, a decimal or thousands separator"
        remedy = "Read the file again with decimal=',' or thousands=','"
    elif plain and markers and not others and (plain == numbers or not few):
        culprits, cause = markers, "this marker"
        marker = show(levels[min(markers)])
        remedy = f"Read the file again with na_values={marker} (polars: null_values)"
    elif len(numbers) > (12 if few else 2) and len(others) <= len(numbers) / 4:
        if few and not others:
            return
        culprits = others or (numbers - plain) or numbers
        cause = "values like this one"
        remedy = "Correct them and convert the column to numbers"
    elif len(plain) > 1 and 0 < n_other <= counts.sum() / 50:
        culprits, cause = words.keys() - plain, "values like this one"
        remedy = "Correct them and convert the column to numbers"
    else:
        return
    raise cells.error(
        np.isin(cells.values, list(culprits)),
        f"is text in a column of numbers, which was read as text because of {cause}. "
        f"{remedy}. {_keep(cells.site)}",
    )


def check_identifier(cells: Cells, counts: np.ndarray) -> None:
    """Refuse a column in which labels hardly repeat."""
    distinct, rows = int((counts > 0).sum()), int(counts.sum())
    if distinct < 20 or distinct <= rows * (0.9 if distinct <= 64 else 0.5):
        return
    example = (cells.levels or ())[int(counts.argmax())]
    evidence = f"{distinct} distinct values in {rows} cells, such as {show(example)}"
    if _DATE.match(str(example).strip()):
        evidence += " (if these are dates, read them with parse_dates=)"
    raise identifier_error(cells.site, evidence, "categorical")


def check_spellings(cells: Cells, counts: np.ndarray) -> None:
    """Refuse labels that differ only in case or spacing."""
    levels = cells.levels or ()
    first: dict[str, int] = {}
    for i in np.argsort(-counts, kind="stable")[: (counts > 0).sum()].tolist():
        usual = first.setdefault(spelling(levels[i]), i)
        if usual != i:
            raise cells.error(
                cells.values == i,
                f"differs from {show(levels[usual])} only in case, spaces, a full "
                "stop, encoding or type. "
                f"Spell them alike, as with .str.strip().str.lower(). "
                f"{_keep(cells.site)}",
            )
