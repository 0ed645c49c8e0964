"""Log-probabilities, posteriors and completions of rows of states."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from .. import kernels
from ..data.codes import distinct_rows
from ..tree.rooted import Rooted
from .chunks import over_chunks
from .evidence import Evidence, double, refuse_impossible, row_bytes

Result = TypeVar("Result")
_FEW_ROWS = 256


def _with_evidence(
    rooted: Rooted,
    codes: np.ndarray,
    answer: Callable[[Evidence, slice], Result],
    keep: bool = True,
) -> tuple[list[Result], np.ndarray]:
    """Each chunk's answer, and which rows are possible."""
    rooted = double(rooted)
    possible = np.empty(len(codes), bool)

    def chunk(rows: slice) -> Result:
        evidence = Evidence(rooted, codes[rows], keep)
        possible[rows] = evidence.possible
        return answer(evidence, rows)

    return over_chunks(
        chunk, len(codes), row_bytes(rooted, keep), rooted.like
    ), possible


def evidence_log_prob(rooted: Rooted, codes: np.ndarray) -> np.ndarray:
    """As ``log_prob``, but exactly ``-inf`` for what is zero within rounding."""
    if len(codes) > _FEW_ROWS:
        # Evidence is mostly on a few sites, where rows repeat.
        first, inverse = distinct_rows(codes[:, (codes >= 0).any(0)])
        if len(first) < len(codes):
            return evidence_log_prob(rooted, codes[first])[inverse]
    parts, possible = _with_evidence(rooted, codes, lambda e, _: e.log_prob, keep=False)
    return np.where(possible, np.concatenate(parts), -np.inf)


def _log_weights(rooted: Rooted, codes: np.ndarray) -> np.ndarray:
    """Of each row's observed cells, for each state of the top edge."""
    if codes.min() >= 0:
        return kernels.log_weights(rooted.program, rooted.flat, codes)
    partial = codes.min(1) < 0
    logs = np.empty((len(codes), rooted.sizes[rooted.top]))
    parts, _ = _with_evidence(
        rooted, codes[partial], lambda e, _: e.log_weights(), keep=False
    )
    logs[partial] = np.concatenate(parts)
    if not partial.all():
        logs[~partial] = _log_weights(rooted, codes[~partial])
    return logs


def log_prob(rooted: Rooted, codes: np.ndarray) -> np.ndarray:
    """The log-probability of each row's observed cells."""
    return _log_weights(rooted, codes)[:, 0]


def log_prob_by_state(rooted: Rooted, codes: np.ndarray, site: int) -> np.ndarray:
    """As ``log_prob`` with ``site`` in each of its states, all in one pass."""
    codes = codes.copy()
    codes[:, site] = 0
    return _log_weights(rooted.opened(site), codes)


def posteriors(
    rooted: Rooted, codes: np.ndarray, strict: bool = True
) -> list[np.ndarray]:
    """For each site, the ``(rows, states)`` posterior given the row's evidence."""
    parts, possible = _with_evidence(rooted, codes, lambda e, _: e.posteriors())
    if strict:
        refuse_impossible(possible | (codes.min(1) >= 0))
    return [np.concatenate(site) for site in zip(*parts, strict=True)][: codes.shape[1]]


def complete(
    rooted: Rooted, codes: np.ndarray, rng: np.random.Generator, strict: bool = True
) -> np.ndarray:
    """A copy of ``codes`` with its holes drawn from their exact conditional.

    Impossible rows are an error if ``strict``, and else are filled arbitrarily.
    """
    filled = codes.copy()
    partial = np.flatnonzero(codes.min(1) < 0)
    if not len(partial):
        return filled
    seed = rng.integers(1 << 62)

    def draw(evidence: Evidence, rows: slice) -> None:
        own = np.random.default_rng([seed, rows.start])
        states = evidence.complete(own.random(evidence.states.shape))
        filled[partial[rows]] = states[:, : codes.shape[1]]

    possible = np.ones(len(codes), bool)
    _, possible[partial] = _with_evidence(rooted, codes[partial], draw)
    if strict:
        refuse_impossible(possible)
    return filled
