"""A frame column's type, as plain data from which the column can be made again."""

import datetime as dt
from dataclasses import dataclass, replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .arrays import cast
from .cells import Cells, as_label

NUMBERS = frozenset(
    [f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
    + ["Float32", "Float64"]
)
TIMES = frozenset({"Date", "Datetime", "Duration"})
CATEGORIES = frozenset({"Categorical", "Enum"})
NAMES = NUMBERS | TIMES | CATEGORIES | {"Boolean", "Decimal", "Object", "String"}


@dataclass(frozen=True)
class Dtype:
    """A column's type.

    Attributes
    ----------
    name : str
        The narwhals class, one of ``NAMES``.
    args : tuple
        Its arguments: a time unit and zone, a precision and scale, or categories.
    pandas : str, optional
        The name in pandas, which tells ``int64``, ``Int64`` and Arrow types apart.
    """

    name: str
    args: tuple[Any, ...] = ()
    pandas: str | None = None

    @classmethod
    def of(cls, series: nw.Series) -> "Dtype":
        """Return the type of ``series``. An unusual one is ``"Object"``."""
        dtype: Any = series.dtype
        name, args, pandas = type(dtype).__name__, (), None
        if series.implementation.is_pandas():
            native = series.to_native().dtype
            pandas = str(native)
            if pandas == "category":
                name = "Enum" if native.ordered else "Categorical"
                return cls(name, tuple(map(as_label, native.categories)), pandas)
            if hasattr(native, "pyarrow_dtype") and pandas == "string[pyarrow]":
                # That name would be read back as pandas' own string type.
                pandas = "utf8[pyarrow]"
            name = {"object": "Object", "float16": "Float32"}.get(pandas, name)
        if name not in NAMES:
            return cls("Object", (), pandas and "object")
        for field in ("time_unit", "time_zone", "precision", "scale"):
            args += (getattr(dtype, field),) if hasattr(dtype, field) else ()
        return cls(name, tuple(dtype.categories) if name == "Enum" else args, pandas)

    def including(self, labels: list[Any]) -> "Dtype":
        """Return the type with ``labels`` among its categories, if it lists them."""
        if self.name != "Enum" and self.pandas != "category":
            return self
        labels = [label for label in labels if label is not None]
        return replace(self, args=tuple(dict.fromkeys([*self.args, *labels])))

    def native(self, library: str) -> Any:
        """Return the type as pandas takes it, or else as narwhals does."""
        if library != "pandas":
            kind = getattr(nw, self.name)
            return kind(self.args) if self.name == "Enum" else kind(*self.args)
        import pandas as pd

        if self.pandas == "category":
            return pd.CategoricalDtype(list(self.args), ordered=self.name == "Enum")
        if self.name == "Decimal":
            return "float64"
        if (
            self.name == "Datetime"
            and self.args[1]
            and "pyarrow" not in str(self.pandas)
        ):
            return pd.DatetimeTZDtype(self.args[0], _zone(self.args[1]))
        return self.pandas


def _zone(name: str) -> Any:
    """Return a fixed offset, which pandas prints as ``UTC+01:00``, or a zone's name."""
    if name.startswith(("UTC+", "UTC-")):
        return dt.datetime.strptime(name[3:], "%z").tzinfo
    return name


def to_series(cells: Cells, dtype: Dtype, library: Any) -> Any:
    """Return ``cells`` as a native series of ``library``, of type ``dtype``."""
    if cells.levels is not None and len(cells.levels) < len(cells.values):
        # Convert each label once.
        n = len(cells.levels)
        if not cells.holes.any():
            levels = cells._replace(values=np.arange(n), holes=np.zeros(n, bool))
            series = nw.from_native(to_series(levels, dtype, library), series_only=True)
            native = series[cells.values].to_native()
            return native.reset_index(drop=True) if library == "pandas" else native
    values = cells.to_numpy()
    if dtype.name in NUMBERS and values.dtype.kind in "iuf":
        values = cast(values, np.dtype(dtype.name.lower()))
    if library == "pandas":
        return _to_pandas(values, cells.clock == "utc", dtype)
    if values.dtype == object:
        native = None if dtype.name == "Object" else dtype.native(library)
        return nw.new_series("", values.tolist(), native, backend=library).to_native()
    series = nw.new_series("", values, backend=library)
    if cells.clock == "utc":
        series = series.dt.replace_time_zone("UTC")
    if dtype.name != "Object":
        series = series.cast(dtype.native(library))
    return series.to_native()


def _to_pandas(values: np.ndarray, zoned: bool, dtype: Dtype) -> Any:
    import pandas as pd

    if values.dtype == "M8[D]" and dtype.name != "Datetime":
        values = values.astype(object)
    series = pd.Series(values, dtype=object if values.dtype == object else None)
    if zoned and values.dtype != object:
        series = series.dt.tz_localize("UTC")
    return series.astype(dtype.native("pandas"))
