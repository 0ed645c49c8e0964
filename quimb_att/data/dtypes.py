"""A frame column's type, as plain data from which the column can be made again."""

import datetime as dt
import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dtypes import DType
from narwhals.typing import IntoSeries

from .arrays import can_hold
from .cells import Cells, as_label, is_missing

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

NUMBERS = frozenset(
    [f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
    + ["Float16", "Float32", "Float64"]
)
TIMES = frozenset({"Date", "Datetime", "Duration", "Time", "Period"})
CATEGORIES = frozenset({"Categorical", "Enum"})
LONG_NUMBERS = frozenset({"Decimal", "Int128", "UInt128"})
_LABELS = frozenset({"String", "Binary", "Interval"})
NAMES = NUMBERS | TIMES | CATEGORIES | LONG_NUMBERS | _LABELS
NAMES |= {"Boolean", "Sparse", "Object"}


@dataclass(frozen=True)
class Dtype:
    """A column's type.

    Attributes
    ----------
    name : str
        One of ``NAMES``: the narwhals class, where there is one.
    args : tuple
        A time unit and zone, a precision and scale, categories, or a sparse fill.
    pandas : str, optional
        The name in pandas, which tells ``int64``, ``Int64`` and Arrow types apart.
    arrow : str, optional
        The exact type of an Arrow column, from ``arrow.dump_type``.
    inner : Dtype, optional
        The type of pandas' categories, sparse values or ends of intervals.
    """

    name: str
    args: tuple[Any, ...] = ()
    pandas: str | None = None
    arrow: str | None = None
    inner: "Dtype | None" = None

    @classmethod
    def of(cls, series: nw.Series) -> "Dtype":
        """Return the type of ``series``. An unusual one is ``"Object"``."""
        if (column := arrow_column(series)) is not None:
            return cls._of_arrow(column, series.implementation.is_pandas())
        if series.implementation.is_pandas():
            return cls._of_pandas(series.to_native())
        return cls._of_narwhals(series.dtype)

    @classmethod
    def _of_narwhals(cls, dtype: DType, pandas: str | None = None) -> "Dtype":
        name = type(dtype).__name__
        if name not in NAMES:
            return cls("Object", (), pandas and "object")
        fields = ("time_unit", "time_zone", "precision", "scale")
        args = tuple(getattr(dtype, f) for f in fields if hasattr(dtype, f))
        return cls(name, tuple(getattr(dtype, "categories", args)), pandas)

    @classmethod
    def _of_arrow(cls, column: "pa.ChunkedArray", in_pandas: bool) -> "Dtype":
        from . import arrow

        dtype = _arrow_dtype(column.type, in_pandas)
        if dtype.name not in CATEGORIES:
            return dtype
        labels = arrow.categories(column).to_pylist()
        return replace(dtype, args=tuple(map(as_label, labels)))

    @classmethod
    def _of_pandas(cls, series: "pd.Series") -> "Dtype":
        import pandas as pd

        kind, name = series.dtype, str(series.dtype)
        if isinstance(kind, pd.CategoricalDtype):
            labels = tuple(map(as_label, kind.categories))
            inner = cls.of(wrapped(pd.Series(kind.categories[:0])))
            return cls(
                "Enum" if kind.ordered else "Categorical", labels, name, None, inner
            )
        if isinstance(kind, pd.SparseDtype):
            fill = None if is_missing(kind.fill_value) else as_label(kind.fill_value)
            inner = cls._of_pandas(pd.Series([], dtype=kind.subtype))
            return cls("Sparse", (fill,), "sparse", None, inner)
        if isinstance(kind, pd.DatetimeTZDtype):
            return cls("Datetime", (kind.unit, zone_name(kind.tz)), "datetimetz")
        if isinstance(kind, pd.IntervalDtype):
            inner = cls._of_pandas(pd.Series([], dtype=kind.subtype))
            return cls("Interval", (kind.closed,), "interval", None, inner)
        if isinstance(kind, pd.PeriodDtype):
            return cls("Period", (), name)
        if isinstance(kind, pd.StringDtype):
            return cls(
                "String", (), f"string[{kind.storage}]" if name == "string" else name
            )
        if name == "object" and pd.api.types.infer_dtype(series) == "decimal":
            scale = max((-x.as_tuple().exponent for x in series.dropna()), default=0)
            return cls("Decimal", (None, scale), name)
        if name == "object" or name.capitalize() in NUMBERS:
            return cls(name.capitalize(), (), name)
        return cls._of_narwhals(wrapped(series).dtype, name)

    def holds(self, cells: Cells) -> bool:
        """Whether a column of this type can take these values."""
        if self.name == "Sparse" and self.inner:
            return self.inner.holds(cells)
        if self.name in CATEGORIES or self.pandas == "object" or cells.holes.all():
            return True
        if cells.levels is not None:
            return self.name in _LABELS
        if cells.clock is not None:
            return self.name in TIMES
        if self.name in NUMBERS or self.name == "Boolean":
            kind = bool if self.name == "Boolean" else self.name.lower()
            return can_hold(np.dtype(kind), cells.values)
        return self.name in LONG_NUMBERS

    def replacement(self, cells: Cells) -> "Dtype":
        """Return the usual type for these values, in this type's library."""
        if cells.levels is not None or cells.clock is not None:
            return Dtype("Object", (), self.pandas and "object")
        kind = cells.values.dtype.kind
        name = {"b": "Boolean", "f": "Float64", "u": "UInt64"}.get(kind, "Int64")
        return Dtype(
            name, (), self.pandas and ("bool" if kind == "b" else name.lower())
        )

    def including(self, labels: Iterable[Hashable]) -> "Dtype":
        """Return the type with ``labels`` among its categories, if it lists them."""
        if self.name != "Enum" and self.pandas != "category":
            return self
        args = tuple(dict.fromkeys([*self.args, *labels]))
        return self if args == self.args else replace(self, args=args, inner=None)

    def in_narwhals(self) -> Any:
        """Return the type as narwhals takes it, or None to let the values decide."""
        if self.name == "Object":
            return None
        kind = getattr(nw, self.name)
        if self.name in CATEGORIES:
            return kind(self.args) if self.name == "Enum" else kind()
        return kind(*self.args)

    def in_pandas(self) -> Any:
        """Return the type as pandas takes it."""
        import pandas as pd

        inner = self.inner and self.inner.in_pandas()
        if self.arrow:
            from . import arrow

            return pd.ArrowDtype(arrow.load_type(self.arrow))
        if self.pandas == "category":
            labels = pd.Index(list(self.args), inner, tupleize_cols=False)
            return pd.CategoricalDtype(labels, ordered=self.name == "Enum")
        if self.name == "Sparse":
            return pd.SparseDtype(
                inner, np.nan if self.args[0] is None else self.args[0]
            )
        if self.name == "Interval":
            return pd.IntervalDtype(inner, *self.args)
        if self.name == "Decimal":
            return "object"
        if (
            self.name == "Datetime"
            and self.args[1]
            and "pyarrow" not in str(self.pandas)
        ):
            return pd.DatetimeTZDtype(self.args[0], named_zone(self.args[1]))
        return self.pandas


@cache
def _arrow_dtype(kind: "pa.DataType", in_pandas: bool) -> Dtype:
    """Return an Arrow type, without the categories that only a column has."""
    from . import arrow

    plain = arrow.plain_type(kind)
    if hasattr(kind, "ordered"):
        dtype = Dtype("Enum" if kind.ordered else "Categorical")
    elif hasattr(plain, "precision"):
        dtype = Dtype("Decimal", (plain.precision, plain.scale))
    elif "binary" in str(plain):
        dtype = Dtype("Binary")
    else:
        dtype = Dtype._of_narwhals(wrapped(arrow.pa.chunked_array([], plain)).dtype)
    return replace(
        dtype, pandas="pyarrow" if in_pandas else None, arrow=arrow.dump_type(kind)
    )


def wrapped(column: IntoSeries) -> nw.Series:
    """Return a native column as narwhals'."""
    return nw.from_native(column, series_only=True)


def arrow_column(series: nw.Series) -> "pa.ChunkedArray | None":
    """Return the chunked array behind an Arrow column, in pandas too, or else None."""
    native = series.to_native()
    if series.implementation.is_pyarrow():
        return native
    backed = series.implementation.is_pandas() and hasattr(
        native.dtype, "pyarrow_dtype"
    )
    return native.array.__arrow_array__() if backed else None


def zone_name(zone: dt.tzinfo) -> str:
    """Name a zone, as ``Asia/Tokyo``, ``dateutil/Asia/Tokyo`` or ``UTC+02:00 CEST``."""
    source = "dateutil/" if type(zone).__module__.startswith("dateutil") else ""
    file = getattr(zone, "_filename", "").rpartition("zoneinfo/")[2]
    if key := getattr(zone, "key", None) or getattr(zone, "zone", file):
        return source + key
    if (offset := zone.utcoffset(None)) is None:
        return str(zone)
    plain, own = str(dt.timezone(offset)), zone.tzname(None)
    return source + plain + (f" {own}" if offset and own and own != plain else "")


def named_zone(name: str) -> dt.tzinfo | str:
    """Undo :func:`zone_name`, as far as pandas needs: it reads all but offsets."""
    match = re.fullmatch(r"(dateutil/)?UTC([-+][\d:]+) ?(.*)", name)
    if not match:
        return name
    offset = dt.datetime.strptime(match[2], "%z").utcoffset() or dt.timedelta()
    if match[1]:
        from dateutil.tz import tzoffset

        return tzoffset(match[3] or None, offset)
    return dt.timezone(offset, match[3]) if match[3] else dt.timezone(offset)
