"""A query's tables as pandas objects, with the columns' own names and values."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from .data import Schema


def _index(schema: Schema, site: Hashable) -> Any:
    import pandas as pd

    return pd.Index(schema.labels(site), name=site, tupleize_cols=False)


def marginal_series(
    schema: Schema, sites: Sequence[Hashable], table: np.ndarray
) -> Any:
    import pandas as pd

    levels = [_index(schema, site) for site in sites]
    codes = np.indices(table.shape).reshape(len(levels), -1)
    index = levels[0] if len(levels) == 1 else pd.MultiIndex(levels, codes, names=sites)
    return pd.Series(table.ravel(), index, name="probability")


def posterior_frame(
    schema: Schema, site: Hashable, table: np.ndarray, data: Any
) -> Any:
    import pandas as pd

    rows = data.index if isinstance(data, pd.DataFrame) else None
    return pd.DataFrame(table, rows, _index(schema, site))


def cell_frame(schema: Schema, table: np.ndarray, data: Any) -> Any:
    import pandas as pd

    rows = data.index if isinstance(data, pd.DataFrame) else None
    return pd.DataFrame(table, rows, pd.Index(schema.sites, tupleize_cols=False))


def explanation_frame(data: Any, rows: np.ndarray, *columns: Any) -> Any:
    import pandas as pd

    index = data.index[rows] if isinstance(data, pd.DataFrame) else rows
    names = "column", "value", "expected", "surprise"
    return pd.DataFrame(dict(zip(names, columns, strict=True)), index)


def pair_frame(schema: Schema, table: np.ndarray) -> Any:
    import pandas as pd

    sites = pd.Index(schema.sites, tupleize_cols=False)
    return pd.DataFrame(table, sites, sites)
