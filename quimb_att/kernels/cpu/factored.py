"""Rows with holes through a whole tree, one at a time.

A message is a few vectors, whose outer products sum to its density. A branch that is
observed sends one, and each hole multiplies their number until it reaches the bond's
size. So a row pays only for the holes that it has.
"""

import math

import numba
import numpy as np

from ..compiling import inner, kernel
from ..routes import (
    CODES,
    COLUMNS,
    FIRST,
    LENGTH,
    SECOND,
    SIZE,
    SLOT,
    SPAN,
    START,
    Routes,
)
from ..threads import scratch
from .panels import Pointer, chosen
from .short_vectors import add_gram_row, mix
from .simd import as_reals, pointer, shift, width

SCORE, POSTERIORS, COMPLETE, WITHOUT_EACH = range(4)
# A message has RANK vectors. If BASIS is not negative, they are the unit vectors from
# that one on. HOLES says how many of the cells below it are missing.
_RANK, _BASIS, _HOLES, _COUNTS = range(4)
_NONE, _SOME, _ALL = range(3)
# Their squared norms sum to TRACE, which for the identity counts as one. The density
# is exp(LOG) times theirs.
_TRACE, _LOG, _SCALES = range(3)
# A message is rescaled once its trace or the inverse is past this.
_FAR = 1e40
# What is left of a diagonal entry is rounding if it is under this share of it.
_ROUNDING = 1e-15
# Before the messages lies a one, to multiply by. This much room keeps them aligned.
_GAP = 8
# A table of routes, the tensors, the messages' vectors, their counts and their scales.
type State = tuple[Pointer, Pointer, Pointer, Pointer, Pointer]


@inner
def _square(x: complex) -> float:
    return x.real * x.real + x.imag * x.imag


@inner
def _scale(out: Pointer, x: Pointer, count: int, factor: float) -> None:
    to, origin = as_reals(out), as_reals(x)
    for at in range(count * (width(to) // width(out))):
        to[at] = factor * origin[at]


@inner
def _factorise(
    out: Pointer, gram: Pointer, size: int, length: int, left: Pointer
) -> int:
    """Vectors with this Gram matrix, by Cholesky with pivots. Returns their number."""
    for at in range(size):
        left[at] = gram[at * length + at].real
    for rank in range(size):
        pivot = 0
        for at in range(1, size):
            pivot = at if left[at] > left[pivot] else pivot
        if not left[pivot] > 0:
            return rank
        row = shift(out, rank * length)
        _scale(row, shift(gram, pivot * length), length, -1.0)
        add_gram_row(row, length, out, pivot, rank)
        factor = -1 / math.sqrt(left[pivot])
        _scale(row, row, length, factor)
        for at in range(size):
            rest = left[at] - _square(row[at])
            left[at] = rest if rest > _ROUNDING * gram[at * length + at].real else 0.0
        left[pivot] = 0
    return size


@inner
def _send(state: State, message: int, work: Pointer, room: int) -> float:
    """Make a message from its two inputs. Returns its trace over theirs."""
    table, tensors, slots, counts, scales = state
    route = shift(table, message * COLUMNS)
    p, q, size, length = route[FIRST], route[SECOND], route[SIZE], route[LENGTH]
    p_step, q_step = table[q * COLUMNS + SIZE] * length, length
    # The vectors of q go in first, so that should be the side with less to do.
    p_rank, q_rank = counts[p * _COUNTS + _RANK], counts[q * _COUNTS + _RANK]
    p_basis, q_basis = counts[p * _COUNTS + _BASIS], counts[q * _COUNTS + _BASIS]
    if q_basis < 0 and (p_basis >= 0 or p_rank < q_rank):
        p, p_step, p_rank, p_basis, q, q_step, q_rank, q_basis = (
            q,
            q_step,
            q_rank,
            q_basis,
            p,
            p_step,
            p_rank,
            p_basis,
        )
    p_route, q_route = shift(table, p * COLUMNS), shift(table, q * COLUMNS)
    tensor, out = shift(tensors, route[START]), shift(slots, route[SLOT])
    made, gram = shift(work, room), shift(work, 2 * room)
    rank, trace = p_rank * q_rank, 0.0
    if rank > size:
        for at in range(size * length):
            gram[at] = 0
    for v in range(q_rank):
        half, step = shift(tensor, (q_basis + v) * q_step), p_step
        if q_basis < 0:
            half, step = work, length
            vector = shift(slots, q_route[SLOT] + v * q_route[LENGTH])
            for i in range(p_route[SIZE]):
                entries, to = shift(tensor, i * p_step), shift(half, i * length)
                mix(to, length, vector, entries, q_step, q_route[SIZE])
        vectors = made if rank > size else shift(out, v * p_rank * length)
        for u in range(p_rank):
            vector = shift(slots, p_route[SLOT] + u * p_route[LENGTH])
            entries, terms = half, p_route[SIZE]
            if p_basis >= 0:
                vector, terms = shift(slots, -1), 1
                entries = shift(half, (p_basis + u) * step)
            to = shift(vectors, u * length)
            trace += mix(to, length, vector, entries, step, terms)
        for row in range(size if rank > size else 0):
            add_gram_row(shift(gram, row * length), length, made, row, p_rank)
    if rank > size:
        rank = _factorise(out, gram, size, length, as_reals(work))
    ratio = trace / (scales[p * _SCALES + _TRACE] * scales[q * _SCALES + _TRACE])
    log = scales[p * _SCALES + _LOG] + scales[q * _SCALES + _LOG]
    if not 1 / _FAR < trace < _FAR:
        _scale(out, out, rank * length, 1 / math.sqrt(trace) if trace else 0.0)
        log, trace = log + math.log(trace), 1.0
    counts[message * _COUNTS + _RANK], counts[message * _COUNTS + _BASIS] = rank, -1
    scales[message * _SCALES + _TRACE], scales[message * _SCALES + _LOG] = trace, log
    return ratio


@inner
def _show(state: State, edge: int, code: int) -> None:
    """Have an edge send the vector of a code, or for a negative one the identity."""
    table, tensors, slots, counts, scales = state
    route, own = shift(table, edge * COLUMNS), shift(counts, edge * _COUNTS)
    own[_RANK], own[_BASIS] = route[SIZE] if code < 0 else 1, max(code, 0)
    scales[edge * _SCALES + _TRACE], scales[edge * _SCALES + _LOG] = 1.0, 0.0
    if code >= 0 and route[CODES]:
        own[_BASIS] = -1
        for at in range(route[SIZE]):
            slots[route[SLOT] + at] = tensors[route[START] + at * route[SPAN] + code]


@inner
def _weigh(
    out: Pointer, state: State, message: int, leaf: Pointer, work: Pointer
) -> float:
    """The weights that a message gives the codes of a route. Returns their sum."""
    table, tensors, slots, counts, _ = state
    route, count, total = (
        shift(table, message * COLUMNS),
        leaf[CODES] or leaf[SIZE],
        0.0,
    )
    for code in range(count):
        out[code] = 0
    for v in range(counts[message * _COUNTS + _RANK]):
        vector = shift(slots, route[SLOT] + v * route[LENGTH])
        if leaf[CODES]:
            entries = shift(tensors, leaf[START])
            mix(work, leaf[SPAN], vector, entries, leaf[SPAN], leaf[SIZE])
            vector = work
        for code in range(count):
            out[code] += _square(vector[code])
    for code in range(count):
        total += out[code]
    return total


@inner
def _thin(state: State, down: int, up: int, uniform: float, weights: Pointer) -> None:
    """Keep one vector from above, drawn by its weight with the message from below.

    It is forgotten once the branch is drawn, as an index that is summed over.
    """
    table, _, slots, counts, scales = state
    route, rank = shift(table, down * COLUMNS), counts[down * _COUNTS + _RANK]
    above, below = shift(slots, route[SLOT]), shift(slots, table[up * COLUMNS + SLOT])
    size, length = route[SIZE], route[LENGTH]
    for v in range(rank):
        vector, weight = shift(above, v * length), 0.0
        for u in range(counts[up * _COUNTS + _RANK]):
            overlap = vector[u]
            if counts[up * _COUNTS + _BASIS] < 0:
                overlap = vector[0] * below[u * length]
                for at in range(1, size):
                    overlap += vector[at] * below[u * length + at]
            weight += _square(overlap)
        weights[v] = weight
    vector = shift(above, chosen(weights, rank, numba.intp(1), uniform) * length)
    square = 0.0
    for at in range(size):
        above[at] = vector[at]
        square += _square(vector[at])
    counts[down * _COUNTS + _RANK] = min(rank, 1)
    scales[down * _SCALES + _TRACE] = square if square > 0 else 1.0


@inner
def _ascend(
    state: State, order: np.ndarray, cells: np.ndarray, work: Pointer, room: int
) -> float:
    """Send a row's messages up. Returns the least trace that a tensor gave."""
    table, _, _, counts, _ = state
    least = 1.0
    for leaf in range(len(order) + 1):
        # A site that only pads the tree has no column.
        code = numba.intp(cells[leaf] if leaf < len(cells) else 0)
        _show(state, leaf, code)
        counts[leaf * _COUNTS + _HOLES] = _ALL if code < 0 else _NONE
    for at in range(len(order)):
        edge = order[at]
        a = counts[table[edge * COLUMNS + FIRST] * _COUNTS + _HOLES]
        b = counts[table[edge * COLUMNS + SECOND] * _COUNTS + _HOLES]
        counts[edge * _COUNTS + _HOLES] = a if a == b else _SOME
        if a == b == _ALL and at < len(order) - 1:
            _show(state, edge, numba.intp(-1))
        else:
            least = min(least, _send(state, edge, work, room))
    return least


@kernel
def _answer(
    job: int,
    table: np.ndarray,
    order: np.ndarray,
    tensors: np.ndarray,
    space: np.ndarray,
    room: int,
    integers: np.ndarray,
    reals: np.ndarray,
    codes: np.ndarray,
    uniforms: np.ndarray,
    cursors: np.ndarray,
    answers: np.ndarray,
    least: np.ndarray,
) -> None:
    routes, counts, scales = pointer(table), pointer(integers), pointer(reals)
    work, slots = pointer(space), shift(pointer(space), 3 * room + _GAP)
    slots[-1] = 1
    state = routes, pointer(tensors), slots, counts, scales
    weights, results = as_reals(shift(work, room)), pointer(answers)
    n_leaves, top, none = len(order) + 1, order[-1], numba.intp(-1)
    n_edges, top_route = top + 1, shift(routes, top * COLUMNS)
    for row in range(len(codes)):
        least[row] = _ascend(state, order, codes[row], work, room)
        if job == SCORE:
            own = shift(results, row * top_route[SIZE])
            _weigh(own, state, top, top_route, work)
            for at in range(top_route[SIZE]):
                own[at] = math.log(own[at]) + scales[top * _SCALES + _LOG]
            continue
        # Walk around the tree. At an edge, ``last`` is the branch that was just done.
        _show(state, n_edges + top, numba.intp(0))
        edge, last = top, none
        while edge != top or last != top_route[SECOND]:
            route, down = shift(routes, edge * COLUMNS), n_edges + edge
            if edge >= n_leaves and last != route[SECOND]:
                last = route[SECOND] if last == route[FIRST] else route[FIRST]
                if job == WITHOUT_EACH or counts[last * _COUNTS + _HOLES] != _NONE:
                    ratio = _send(state, n_edges + last, work, room)
                    if job == WITHOUT_EACH:
                        least[row] = min(least[row], ratio)
                    elif job == COMPLETE:
                        uniform = uniforms[row, n_leaves + last]
                        _thin(state, n_edges + last, last, uniform, weights)
                    edge, last = last, none
                continue
            if edge >= n_leaves:
                if job == COMPLETE:
                    _send(state, edge, work, room)
            elif job == WITHOUT_EACH:
                own = shift(scales, down * _SCALES)
                results[row * n_leaves + edge] = math.log(own[_TRACE]) + own[_LOG]
            else:
                count = route[CODES] or route[SIZE]
                total = _weigh(weights, state, down, route, work)
                if job == COMPLETE:
                    code = chosen(weights, count, numba.intp(1), uniforms[row, edge])
                    codes[row, edge] = code
                    _show(state, edge, code)
                else:
                    own = shift(results, cursors[edge])
                    _scale(own, weights, count, 1 / total if total else 0.0)
                    cursors[edge] += count
            edge, last = routes[down * COLUMNS + FIRST] - n_edges, edge


def answer(
    job: int,
    routes: Routes,
    codes: np.ndarray,
    answers: np.ndarray,
    uniforms: np.ndarray | None = None,
    cursors: np.ndarray | None = None,
) -> np.ndarray:
    """Do a job on each row, and return the least trace that a tensor gave it.

    SCORE fills the flat ``answers`` with a log-weight for each state of the top edge,
    and WITHOUT_EACH with one for each leaf. POSTERIORS writes each hole's probabilities
    there, from its leaf's place in ``cursors`` on. COMPLETE fills the holes of
    ``codes``, with one of the row's ``uniforms`` for each leaf and each edge.
    """
    table, order, tensors, n_slots, room = routes
    least, n = np.empty(len(codes)), len(table)
    _answer(
        job,
        table,
        order,
        tensors,
        scratch(3 * room + _GAP + n_slots, tensors.dtype),
        room,
        np.empty(n * _COUNTS, np.intp),
        np.empty(n * _SCALES),
        codes,
        np.empty((0, 0)) if uniforms is None else uniforms,
        np.empty(0, np.intp) if cursors is None else cursors,
        answers,
        least,
    )
    return least
