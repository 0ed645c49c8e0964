"""Contractions along cotengra's paths that cannot lose a term to underflow."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import cotengra as ctg
import numpy as np
from cotengra.contract import einsum
from scipy.special import logsumexp

Term = tuple[str, ...]
type Optimize = str | ctg.oe.PathOptimizer
_LEAST_PRODUCT = 1e-290


def steps(
    terms: Sequence[Term], output: Term, sizes: Mapping[str, int], optimize: Optimize
) -> Iterator[tuple[list[int], list[Term], Term]]:
    """For each step: the positions to pop, their indices, and the result's.

    The result goes to the end of the list. Its open indices come last, in order.
    """
    terms, uses = list(terms), Counter(ind for t in (*terms, output) for ind in t)
    path = ctg.array_contract_path(terms, output, sizes, optimize=optimize)
    for pair in path or [(0,)]:
        positions = sorted(pair, reverse=True)
        taken = [terms.pop(position) for position in positions]
        met = Counter(ind for term in taken for ind in term)
        kept = [ind for ind in met if uses[ind] > met[ind] and ind not in output]
        terms.append((*kept, *(ind for ind in output if ind in met)))
        uses.subtract(met)
        uses.update(terms[-1])
        yield positions, taken, terms[-1]


def log_contract(
    tables: Sequence[np.ndarray],
    terms: Sequence[Term],
    output: Term,
    optimize: Optimize,
) -> np.ndarray:
    """``log(einsum(terms -> output))`` of non-negative tables."""
    peaks = [table.max() for table in tables]
    with np.errstate(divide="ignore"):
        try:
            with np.errstate(under="raise", invalid="raise"):
                units = [t / peak for t, peak in zip(tables, peaks, strict=True)]
            table, exponent = ctg.array_contract(
                units,
                terms,
                output,
                optimize=optimize,
                strip_exponent=True,
                prefer_einsum=True,
                implementation=(_checked_einsum, None),
            )
        except FloatingPointError:
            return _contract_logs(list(map(np.log, tables)), terms, output, optimize)
        return np.log(table) + exponent * math.log(10) + np.log(peaks).sum()


def _checked_einsum(equation: str, *tables: np.ndarray) -> np.ndarray:
    """Refuse a step that may underflow, or whose result cannot be rescaled."""
    least = math.prod(t.min() or t.min(initial=1.0, where=t > 0) for t in tables)
    result = einsum(equation, *tables)
    if least < _LEAST_PRODUCT or not result.any():
        raise FloatingPointError
    return result


def _contract_logs(
    logs: list[np.ndarray], terms: Sequence[Term], output: Term, optimize: Optimize
) -> np.ndarray:
    """Slower than products of matrices, but with a scale for every entry."""
    sizes = ctg.utils.shapes_inputs_to_size_dict([log.shape for log in logs], terms)
    for positions, taken, kept in steps(terms, output, sizes, optimize):
        inds = list(dict.fromkeys([*kept, *(ind for term in taken for ind in term)]))
        total = np.zeros(())
        for position, term in zip(positions, taken, strict=True):
            log = logs.pop(position).transpose(np.argsort([*map(inds.index, term)]))
            total = total + log.reshape([sizes[i] if i in term else 1 for i in inds])
        logs.append(logsumexp(total.reshape(*total.shape[: len(kept)], -1), axis=-1))
    return logs[0]
