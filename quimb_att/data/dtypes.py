"""A frame column's type, as plain data from which the column can be made again."""

import datetime as dt
import re
from dataclasses import dataclass, replace
from decimal import MAX_PREC, Decimal, localcontext
from typing import TYPE_CHECKING, Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dtypes import DType
from narwhals.typing import IntoSeries

from .arrays import NS_REACH, cast, widened
from .cells import Cells, as_label, is_missing

if TYPE_CHECKING:
    import pandas as pd

NUMBERS = frozenset(
    [f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
    + ["Float16", "Float32", "Float64"]
)
TIMES = frozenset({"Date", "Datetime", "Duration", "Time", "Period"})
CATEGORIES = frozenset({"Categorical", "Enum"})
LONG_NUMBERS = frozenset({"Decimal", "Int128", "UInt128"})
_IN_NUMPY = {name: np.dtype(name.lower()) for name in NUMBERS}
_IN_NUMPY["Boolean"] = np.dtype(bool)
NUMPY_NAMES = {kind.name: name for name, kind in _IN_NUMPY.items()}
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
        A time unit and zone, a precision and scale, categories, a sparse fill or
        an interval's closed side.
    pandas : str, optional
        The name in pandas, which tells ``int64``, ``Int64`` and Arrow types apart.
    arrow : str, optional
        The exact type of an Arrow column, from ``arrow.dtype_of``.
    inner : Dtype, optional
        The type of pandas' sparse values or ends of intervals, or of categories where
        their values do not show it.
    """

    name: str
    args: tuple[Any, ...] = ()
    pandas: str | None = None
    arrow: str | None = None
    inner: Dtype | None = None

    @classmethod
    def of_narwhals(cls, dtype: DType, pandas: str | None = None) -> Dtype:
        """Return a type that narwhals describes. An unusual one is ``"Object"``."""
        name = type(dtype).__name__
        if name not in NAMES:
            return cls("Object", (), pandas and "object")
        fields = ("time_unit", "time_zone", "precision", "scale")
        args = tuple(getattr(dtype, f) for f in fields if hasattr(dtype, f))
        return cls(name, tuple(getattr(dtype, "categories", args)), pandas)

    @classmethod
    def of_pandas(cls, series: pd.Series) -> Dtype:
        """Return the type of a pandas column that is not backed by Arrow."""
        import pandas as pd

        kind, name, inner = series.dtype, str(series.dtype), None
        if name in NUMPY_NAMES:
            return cls(NUMPY_NAMES[name], (), name)
        if isinstance(kind, pd.SparseDtype | pd.IntervalDtype):
            inner = cls.of_pandas(pd.Series([], dtype=kind.subtype))
        match kind:
            case pd.CategoricalDtype(categories=words, ordered=ordered):
                labels = tuple(map(as_label, words))
                if pd.Index(labels, tupleize_cols=False).dtype != words.dtype:
                    inner = cls.of_pandas(pd.Series(words[:0]))
                group = "Enum" if ordered else "Categorical"
                return cls(group, labels, name, None, inner)
            case pd.SparseDtype(fill_value=fill):
                fill = None if is_missing(fill) else as_label(fill)
                return cls("Sparse", (fill,), "sparse", None, inner)
            case pd.IntervalDtype(closed=closed):
                return cls("Interval", (closed,), "interval", None, inner)
            case pd.DatetimeTZDtype(unit=unit, tz=tz):
                zone = zone_name(tz)
                return cls("Datetime", (unit, zone), f"datetime64[{unit}, {zone}]")
            case pd.PeriodDtype():
                return cls("Period", (), name)
            case pd.StringDtype(storage=storage) if kind != pd.StringDtype():
                return cls("String", (), name.replace("string", f"string[{storage}]"))
        if name == "object" and pd.api.types.infer_dtype(series) == "decimal":
            scale = max((-x.as_tuple().exponent for x in series.dropna()), default=0)
            return cls("Decimal", (None, scale), name)
        dtype = nw.Object() if name == "object" else wrapped(series).dtype
        return cls.of_narwhals(dtype, name)

    @property
    def dense(self) -> Dtype:
        """The type of a sparse column's values, or else this type."""
        return self.inner if self.inner and self.name == "Sparse" else self

    def holds(self, cells: Cells) -> bool:
        """Whether a column of this type can take these values."""
        own = self.dense
        if own.name in CATEGORIES or own.pandas == "object" or cells.holes.all():
            return True
        if cells.levels is not None:
            typed = own.name in TIMES | LONG_NUMBERS and not cells.texts
            return typed or own.name in _LABELS
        if cells.clock is not None:
            far = cells.exact and abs(cells.values).max(initial=0) > NS_REACH + 1
            return own.name in TIMES and not (far and "ns" in own.args)
        if (kind := _IN_NUMPY.get(own.name)) is not None:
            return widened(kind, cells.values, cells.exact) == kind
        return own.name in LONG_NUMBERS

    def replacement(self, cells: Cells) -> Dtype:
        """Return the usual type for these values and any numbers of this type."""
        if cells.levels is None and cells.clock is None:
            own = _IN_NUMPY.get(self.dense.name, cells.values.dtype)
            wider = widened(own, cells.values, cells.exact).name
            if wider in NUMPY_NAMES:
                return Dtype(NUMPY_NAMES[wider], (), self.pandas and wider)
        return Dtype("Object", (), self.pandas and "object")

    def including(self, cells: Cells) -> Dtype:
        """Return the type with these values among its categories, if it lists them."""
        if self.name != "Enum" and self.pandas != "category":
            return self
        args = tuple(dict.fromkeys([*self.args, *(cells.factorized().levels or ())]))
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
        if self.pandas == "category":
            labels = pd.Index(list(self.args), inner, tupleize_cols=False)
            return pd.CategoricalDtype(labels, ordered=self.name == "Enum")
        if self.name == "Sparse":
            (fill,) = self.args
            return pd.SparseDtype(inner, np.nan if fill is None else fill)
        if self.name == "Interval":
            return pd.IntervalDtype(inner, *self.args)
        if str(self.pandas).startswith("datetime") and self.args[1]:
            return pd.DatetimeTZDtype(self.args[0], named_zone(self.args[1]))
        return "object" if self.name == "Decimal" else self.pandas

    def convert(self, values: np.ndarray) -> np.ndarray:
        """Return the numbers or times of this type that are nearest to ``values``."""
        if self.dense.name in NUMBERS and values.dtype.kind in "iuf":
            return cast(values, _IN_NUMPY[self.dense.name])
        if self.name in TIMES and "ns" in self.args and values.dtype.kind in "mM":
            return cast(values, np.dtype(values.dtype.kind + "8[ns]"))
        if self.name == "Decimal":
            return np.array([_decimal(x, *self.args) for x in values.tolist()], object)
        return values


def _decimal(x: float | None, precision: int | None, scale: int) -> Decimal | None:
    """Return the nearest decimal that has these numbers of digits."""
    if x is None:
        return None
    with localcontext(prec=MAX_PREC):
        unit = Decimal(1).scaleb(-scale)
        top = (10**precision - 1) * unit if precision else Decimal("inf")
        return max(-top, min(Decimal(str(x)), top)).quantize(unit)


def wrapped(column: IntoSeries) -> nw.Series:
    """Return a native column as narwhals'."""
    return nw.from_native(column, series_only=True)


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
