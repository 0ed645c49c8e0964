"""The user's data and choices, checked and in the trainer's terms."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..data import Schema
from ..data.codes import piece_rows
from ..inference.snapshot import check_site_sizes
from ..limits import check_bond, check_count, check_positive
from ..tree.network import read_state
from ..tree.state import TreeState
from .rows import Rows
from .stream import Stream, read_rows
from .trainer import Settings

DEFAULT_MAX_BOND = 48


def read_tree(tn: Any) -> TreeState:
    """The arrays of ``tn``, where they are to be trained."""
    state = read_state(tn, host=False)
    check_site_sizes(tn.schema, state.size)
    return state


def read_tables(
    schema: Schema, data: Any, valid: Any, weights: Any
) -> tuple[Rows | Stream, Rows | None, tuple[float, float]]:
    """Training and validation rows, and the part of each NLL that is inside states."""
    rows, offset = read_rows(schema, data, weights)
    if valid is None:
        return rows, None, (offset, offset)
    try:
        held, held_offset = read_rows(schema, valid)
    except ValueError as error:
        raise ValueError(f"In valid: {error}") from error
    if isinstance(held, Stream):
        held = held.batch(4 * piece_rows(len(schema.sites)), np.random.default_rng(0))
    return rows, held, (offset, held_offset)


def read_settings(
    tn: Any,
    max_bond: int | None,
    rewire: bool,
    batch_size: int | None,
    learning_rate: float | None = None,
    restart: bool = False,
    variant: bool = False,
) -> Settings:
    """The user's choices, checked."""
    if max_bond is None:
        max_bond = tn.bond_limit or max(
            [DEFAULT_MAX_BOND, *map(tn.ind_size, tn.inner_inds())]
        )
    return Settings(
        tuple(column.n_states for column in tn.schema.columns),
        check_bond("max_bond", max_bond),
        bool(rewire),
        None if batch_size is None else check_count("batch_size", batch_size),
        None
        if learning_rate is None
        else check_positive("learning_rate", learning_rate),
        restart,
        tn.clustered,
        variant,
    )
