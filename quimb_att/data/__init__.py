"""Columns to states and back, with every check on input."""

from .codes import MISSING, Encoded
from .schema import Schema

__all__ = ["MISSING", "Encoded", "Schema"]
