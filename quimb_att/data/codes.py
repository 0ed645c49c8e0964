"""What the rest of the package sees of data, and the limits on it."""

from typing import NamedTuple

import numpy as np

MISSING = -1
"""The code of a cell with no value."""

MAX_STATES = 4096
"""The most states that one site can have."""

MAX_LABELS = 100_000
"""The most distinct labels in one column, whose rare ones share a state."""

MAX_COLUMNS = 100_000
"""The most columns that data can have."""


class Encoded(NamedTuple):
    """Rows of data as states of the sites.

    Attributes
    ----------
    codes : ndarray of int16, shape (rows, sites)
        Each cell's state, or ``MISSING``. C-contiguous, and never a view of the data.
    log_density : ndarray of float64, shape (rows,), or None
        The sum of ``log p(value | state)`` over each row's observed cells, or None
        where every state is one value.
    """

    codes: np.ndarray
    log_density: np.ndarray | None
