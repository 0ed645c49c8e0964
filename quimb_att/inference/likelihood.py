"""Log-probabilities, posteriors and completions of rows of states."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from .. import kernels
from ..backends import on_host
from ..data.codes import MISSING, distinct_rows
from ..tree.rooted import Rooted
from ..tree.state import ZeroStateError
from .chunks import over_chunks
from .conditioning import conditioned
from .densities import DenseEvidence
from .evidence import DOUBTFUL, Evidence, double, refuse_impossible
from .sampling import sample

_FEW_ROWS = 256
# Up to so many samples, completing each is quicker than conditioning the tree once.
_FEW_SAMPLES = 16
# Rows times sites that repay waking another thread.
_SHARED_CELLS = 4096


def _with_evidence[Result](
    rooted: Rooted,
    codes: np.ndarray,
    answer: Callable[[Evidence, slice], Result],
    both_ways: bool = True,
) -> tuple[list[Result], np.ndarray]:
    """Each chunk's answer, and the least trace that a tensor gave each row."""
    kind = Evidence if kernels.COMPILED and on_host(rooted.like) else DenseEvidence
    (rooted, row_bytes), least = kind.prepared(rooted, both_ways), np.empty(len(codes))

    def chunk(rows: slice) -> Result:
        result = answer(evidence := kind(rooted, codes[rows]), rows)
        least[rows] = evidence.least
        return result

    shared = _SHARED_CELLS // rooted.n_leaves
    return over_chunks(chunk, len(codes), row_bytes, rooted.like, shared), least


def _exactly(
    rooted: Rooted, codes: np.ndarray, least: np.ndarray
) -> Iterator[tuple[int, Rooted | None, float]]:
    """A better source for each row whose answers rounding may have swamped.

    It comes with the tree `conditioned` on it and its log-probability, or with None and
    ``-inf``. Only a user's tree has any: training can bear the rounding.
    """
    for row in np.flatnonzero(least < DOUBTFUL).tolist() if rooted.source else ():
        given = {leaf: int(code) for leaf, code in enumerate(codes[row]) if code >= 0}
        try:
            yield row, *conditioned(double(rooted), given, check=True)
        except ZeroStateError:
            yield row, None, -np.inf


def evidence_log_prob(rooted: Rooted, codes: np.ndarray) -> np.ndarray:
    """As ``log_prob``, but in double precision for complete rows too."""
    if len(codes) > _FEW_ROWS:
        # Evidence is mostly on a few sites, where rows repeat.
        first, inverse = distinct_rows(codes[:, (codes >= 0).any(0)])
        if len(first) < len(codes):
            return evidence_log_prob(rooted, codes[first])[inverse]
    return _evidence_log_weights(rooted, codes)[:, 0]


def _evidence_log_weights(rooted: Rooted, codes: np.ndarray) -> np.ndarray:
    parts, least = _with_evidence(rooted, codes, lambda e, _: e.log_weights(), False)
    logs = np.concatenate(parts)
    # A blank row is certain, which rounding would miss by a little.
    logs[(codes < 0).all(1)] = 0
    for row, _, log in _exactly(rooted, codes, least):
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
    parts, least = _with_evidence(rooted, codes, lambda e, _: e.without_each())
    logs = np.concatenate(parts)[:, : codes.shape[1]]
    # Complete rows send only vectors, whose rounding errors are not squared.
    limit = np.where(codes.min(1) < 0, DOUBTFUL, DOUBTFUL**2)
    for row in np.flatnonzero(least < limit):
        copies = codes[[row] * codes.shape[1]]
        np.fill_diagonal(copies, MISSING)
        logs[row] = evidence_log_prob(rooted, copies)
    return logs


def posteriors(
    rooted: Rooted, codes: np.ndarray, strict: bool = True
) -> list[np.ndarray]:
    """For each site, its holes' ``(holes, states)`` posteriors, each given its row."""
    parts, least = _with_evidence(rooted, codes, lambda e, _: e.posteriors())
    tables = parts[0]
    if len(parts) > 1:
        tables = [np.concatenate(site) for site in zip(*parts, strict=True)]
    for row, tree, _ in _exactly(rooted, codes, least):
        holes = np.flatnonzero(codes[row] < 0)
        if tree is not None:
            blank = np.full_like(codes[:1], MISSING)
            better = posteriors(tree, blank)
            for site in holes:
                tables[site][np.count_nonzero(codes[:row, site] < 0)] = better[site][0]
        elif strict and len(holes):
            refuse_impossible(np.arange(len(codes)) != row)
    return tables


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
        filled[partial[rows]] = evidence.complete(own)

    least = _with_evidence(rooted, holed := codes[partial], draw)[1]
    for at, tree, _ in _exactly(rooted, holed, least):
        row = partial[at]
        if tree is None:
            refuse_impossible(np.arange(len(codes)) != row)
        else:
            drawn = sample(tree, 1, width, rng)[0]
            filled[row] = np.where(codes[row] < 0, drawn, codes[row])
    return filled


def sample_given(
    rooted: Rooted,
    n: int,
    n_sites: int,
    given: Mapping[int, int],
    rng: np.random.Generator,
) -> np.ndarray:
    """``(n, n_sites)`` states, given a possible state for some positions."""
    few = bool(given) and n <= _FEW_SAMPLES
    if few:
        codes = np.full((n, n_sites), MISSING, np.int16)
    else:
        tree = conditioned(rooted, given)[0] if given else rooted
        codes = sample(tree, n, n_sites, rng)
    codes[:, list(given)] = list(given.values())
    return complete(rooted, codes, rng) if few else codes
