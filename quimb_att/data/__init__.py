"""Columns to states and back, with every check on input."""

from .binned import Interval
from .codes import MAX_COLUMNS, MAX_LABELS, MAX_STATES, MISSING, Encoded
from .column_choice import Bins
from .given import Given
from .reader import Reader
from .schema import Schema
from .shots import Shots

__all__ = [
    "MAX_COLUMNS",
    "MAX_LABELS",
    "MAX_STATES",
    "MISSING",
    "Bins",
    "Encoded",
    "Given",
    "Interval",
    "Reader",
    "Schema",
    "Shots",
]
