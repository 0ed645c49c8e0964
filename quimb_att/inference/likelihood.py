"""Log-probabilities, posteriors and completions of rows of states."""

from collections.abc import Callable, Iterator

import numpy as np

from .. import kernels
from ..data.codes import MISSING, distinct_rows
from ..tree.rooted import Rooted
from ..tree.state import ZeroStateError
from .chunks import over_chunks
from .conditioning import conditioned
from .evidence import Evidence, double, refuse_impossible, row_bytes
from .sampling import sample

_FEW_ROWS = 256


def _with_evidence[Result](
    rooted: Rooted,
    codes: np.ndarray,
    answer: Callable[[Evidence, slice], Result],
    keep: bool = True,
) -> tuple[list[Result], Iterator[tuple[int, Rooted | None, float]]]:
    """Each chunk's answer, and a better source for the rows where that is doubtful.

    Those come with the tree `conditioned` on them and their log-probability, or with
    None and ``-inf``. Only a user's tree has any: training can bear the rounding.
    """
    rooted, doubtful = double(rooted), np.zeros(len(codes), bool)

    def chunk(rows: slice) -> Result:
        evidence = Evidence(rooted, codes[rows], keep)
        doubtful[rows] = evidence.doubtful & (rooted.source is not None)
        return answer(evidence, rows)

    def exactly(row: int) -> tuple[int, Rooted | None, float]:
        given = {leaf: int(code) for leaf, code in enumerate(codes[row]) if code >= 0}
        try:
            return row, *conditioned(rooted, given, check=True)
        except ZeroStateError:
            return row, None, -np.inf

    answers = over_chunks(chunk, len(codes), row_bytes(rooted, keep), rooted.like)
    return answers, map(exactly, np.flatnonzero(doubtful).tolist())


def evidence_log_prob(rooted: Rooted, codes: np.ndarray) -> np.ndarray:
    """As ``log_prob``, but in double precision for complete rows too."""
    if len(codes) > _FEW_ROWS:
        # Evidence is mostly on a few sites, where rows repeat.
        first, inverse = distinct_rows(codes[:, (codes >= 0).any(0)])
        if len(first) < len(codes):
            return evidence_log_prob(rooted, codes[first])[inverse]
    return _evidence_log_weights(rooted, codes)[:, 0]


def _evidence_log_weights(rooted: Rooted, codes: np.ndarray) -> np.ndarray:
    parts, exact = _with_evidence(rooted, codes, lambda e, _: e.log_weights(), False)
    logs = np.concatenate(parts)
    for row, _, log in exact:
        logs[row] = log
    return logs


def _log_weights(rooted: Rooted, codes: np.ndarray) -> np.ndarray:
    """Of each row's observed cells, for each state of the top edge."""
    if codes.min() >= 0:
        return kernels.log_weights(rooted.flat, rooted.program, codes)
    partial = codes.min(1) < 0
    logs = np.empty((len(codes), rooted.sizes[rooted.top]))
    logs[partial] = _evidence_log_weights(rooted, codes[partial])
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


def without_each(rooted: Rooted, codes: np.ndarray) -> np.ndarray:
    """``(rows, sites)`` log-probabilities of each row with each cell summed out."""
    parts, _ = _with_evidence(rooted, codes, lambda e, _: e.without_each())
    logs, doubtful = map(np.concatenate, zip(*parts, strict=True))
    logs = logs[:, : codes.shape[1]]
    for row in np.flatnonzero(doubtful):
        copies = codes[[row] * codes.shape[1]]
        np.fill_diagonal(copies, MISSING)
        logs[row] = evidence_log_prob(rooted, copies)
    return logs


def posteriors(
    rooted: Rooted, codes: np.ndarray, strict: bool = True
) -> list[np.ndarray]:
    """For each site, its holes' ``(holes, states)`` posteriors, each given its row."""
    parts, exact = _with_evidence(rooted, codes, lambda e, _: e.posteriors())
    tables = [np.concatenate(site) for site in zip(*parts, strict=True)]
    for row, tree, _ in exact:
        holes = np.flatnonzero(codes[row] < 0)
        if tree is not None:
            blank = np.full_like(codes[:1], MISSING)
            better = Evidence(tree, blank, keep=True).posteriors()
            for site in holes:
                tables[site][np.count_nonzero(codes[:row, site] < 0)] = better[site][0]
        elif strict and len(holes):
            refuse_impossible(np.arange(len(codes)) != row)
    return tables[: codes.shape[1]]


def complete(rooted: Rooted, codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A copy of ``codes`` with its holes drawn from their exact conditional.

    An impossible row is an error for a user's tree, and else is filled arbitrarily.
    """
    filled, width = codes.copy(), codes.shape[1]
    partial = np.flatnonzero(codes.min(1) < 0)
    if not len(partial):
        return filled
    seed = rng.integers(1 << 62)

    def draw(evidence: Evidence, rows: slice) -> None:
        own = np.random.default_rng([seed, rows.start])
        states = evidence.complete(own.random(tuple(evidence.states.shape)))
        filled[partial[rows]] = states[:, :width]

    for at, tree, _ in _with_evidence(rooted, codes[partial], draw)[1]:
        row = partial[at]
        if tree is None:
            refuse_impossible(np.arange(len(codes)) != row)
        else:
            drawn = sample(tree, 1, width, {}, rng)[0]
            filled[row] = np.where(codes[row] < 0, drawn, codes[row])
    return filled
