"""One piece of text: its tidy form, and the number or ISO 8601 time that it spells."""

import datetime as dt
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

import numpy as np

MONTHS = "0000-00"
"""The layout of times that are written as a year and a month."""

_INVISIBLE = dict.fromkeys(map(ord, "\0\u00ad\u200b\u2060\ufeff"))
# NFKC would change what these say: 10² is not 102.
_NOT_VARIANTS = ("<super>", "<sub>", "<fraction>", "<circle>", "<font>")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")
_ISO_TIME = re.compile(
    r"(?P<clock>\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d([.,]\d+)?)?)"
    r"(?P<zone> ?(Z|UTC|[-+]\d\d(:?\d\d)?))?"
)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d|(19|20)\d\d-\d\d")


def tidy(text: str) -> str:
    """Return text with single spaces between words only, and its accents composed."""
    if not text.isascii() or "\0" in text:
        text = unicodedata.normalize("NFC", text.translate(_INVISIBLE))
    return " ".join(text.split())


def plain_form(label: object) -> str:
    """Return what two labels share if they differ only in spaces or Unicode form."""
    text = tidy(str(label))
    if text.isascii():
        return text
    kept = {c for c in text if unicodedata.decomposition(c).startswith(_NOT_VARIANTS)}
    return tidy(
        "".join(c if c in kept else unicodedata.normalize("NFKC", c) for c in text)
    )


def loose_form(label: object) -> str:
    """Return :func:`plain_form`, less case, a final full stop and excess digits."""
    if isinstance(label, float):
        label = int(label) if label.is_integer() else f"{label:.6g}"
    word = tidy(unicodedata.normalize("NFKC", str(label)).casefold())
    if time := read_time(word):
        return str(time).removesuffix(" 00:00:00")
    return word[:-1] if word[-1:] == "." and word[-2:-1].isalpha() else word


def positions_by(
    form: Callable[[object], str], labels: Iterable[object]
) -> dict[str, int]:
    """Map the ``form`` of each label to its position, or to -1 if two share it."""
    positions: dict[str, int] = {}
    for i, key in enumerate(map(form, labels)):
        positions[key] = -1 if key in positions else i
    return positions


def find_name(name: object, names: Iterable[object]) -> int:
    """Return the position of the one name with this text's plain form, or -1."""
    positions = positions_by(plain_form, names) if isinstance(name, str) else {}
    return positions.get(plain_form(name), -1)


def read_number(text: str) -> float | None:
    """Return the integer, float or boolean that ``text`` spells, if any."""
    word = plain_form(text).lower().replace("\u2212", "-")
    if not _NUMBER.fullmatch(word):
        return {"true": True, "false": False}.get(word)
    return int(word) if word.lstrip("+-").isdigit() else float(word)


def read_time(text: str) -> dt.date | None:
    """Return the date or datetime that ``text`` spells in ISO 8601, if any."""
    if text.isascii() and "-" not in text:
        return None
    word = plain_form(text).upper()
    try:
        if match := _ISO_TIME.fullmatch(word):
            zone = (match["zone"] or "").strip().replace("UTC", "Z")
            return dt.datetime.fromisoformat(match["clock"] + zone)
        if _ISO_DATE.fullmatch(word):
            return dt.date.fromisoformat((word + "-01")[:10])
    except ValueError:  # No such day or hour.
        pass
    return None


def time_layout(texts: Sequence[str]) -> str:
    """Return how ISO times are written, such as ``"0000-00-00 00:00+02:00"``.

    It has the finest precision among them, and the commonest zone.
    """
    # The longest and a thousand others settle it, however long the column.
    examples = [*texts[:: len(texts) // 1000 + 1], max(texts, key=len)]
    parts = sorted(_split_zone(plain_form(text).upper()) for text in examples)
    clock = max((clock for clock, _ in parts), key=len)
    zone = Counter(zone for _, zone in parts).most_common(1)[0][0]
    return re.sub(r"\d", "0", clock) + zone


def _split_zone(word: str) -> tuple[str, str]:
    match = _ISO_TIME.fullmatch(word)
    return (match["clock"], match["zone"] or "") if match else (word, "")


def write_times(microseconds: np.ndarray, layout: str) -> list[str]:
    """Return times, counted from 1970 in UTC, as text in ``layout``."""
    clock, zone = _split_zone(layout)
    example = read_time(f"2000-01-01T00:00{zone}")
    assert isinstance(example, dt.datetime)
    local = microseconds.astype("M8[us]") + np.timedelta64(
        example.utcoffset() or 0, "us"
    )
    marks, width = str.maketrans({"T": clock[10:11], ".": clock[19:20]}), len(clock)
    texts = np.datetime_as_string(local).tolist()
    return [text.translate(marks)[:width].ljust(width, "0") + zone for text in texts]
