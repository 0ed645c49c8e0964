"""A schema's steps on their own, with no tree behind them."""

import numpy as np

from quimb_att.data import Given
from quimb_att.data.codes import Posteriors


def states_given(schema, given):
    return Given.read(schema, given).states


def fill_expected(schema, data, posteriors, method):
    """Fill the holes from a ``(rows, states)`` posterior for each site."""
    codes = schema.encode(data).codes
    tables = [
        np.asarray(p)[own < 0] for p, own in zip(posteriors, codes.T, strict=True)
    ]
    return schema.fill_expected(data, [Posteriors(slice(None), codes, tables)], method)
