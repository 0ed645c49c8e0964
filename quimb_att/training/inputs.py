"""The user's data and choices, checked and in the trainer's terms."""

from __future__ import annotations

from collections.abc import Iterable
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


_OPTIONS = (
    "weights",
    "valid_weights",
    "max_bond",
    "rewire",
    "restart",
    "batch_size",
    "seed",
)
_MEANT = {"sample_weight": "weights", "n_jobs": "parallel", "random_state": "seed"}


def check_options(options: Iterable[str]) -> None:
    """Refuse a keyword that ``optimize`` lacks, with the one that may be meant."""
    for name in options:
        if name in _OPTIONS:
            continue
        hint = f"Its other options are {', '.join(_OPTIONS)}"
        if name in _MEANT:
            hint = f"Use {_MEANT[name]}"
        elif name in ("columns", "structure", "dtype", "n_trees"):
            hint = "Pass it to from_data"
        raise TypeError(f"optimize has no option {name!r}. {hint}.")


def read_tree(tn: Any) -> TreeState:
    """The arrays of ``tn``, where they are to be trained."""
    state = read_state(tn, host=False)
    check_site_sizes(tn.schema, state.size)
    return state


def read_tables(
    schema: Schema, data: Any, valid: Any, weights: Any, valid_weights: Any
) -> tuple[Rows | Stream, Rows | None, tuple[float, float]]:
    """Training and validation rows, and the part of each NLL that is inside states."""
    rows, offset = read_rows(schema, data, weights)
    if valid is None:
        if valid_weights is not None:
            raise ValueError("valid_weights were given with no valid.")
        return rows, None, (offset, offset)
    try:
        held, held_offset = read_rows(schema, valid, valid_weights)
    except (ValueError, TypeError) as error:
        kind = ValueError if isinstance(error, ValueError) else TypeError
        raise kind(f"In valid: {error}") from error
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
