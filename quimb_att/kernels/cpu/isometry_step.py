"""One compiled stochastic step on every isometry of a flat tree."""

import numpy as np

from ..compiling import vectorised
from ..program import ITERATIONS, MOMENTUM, ORTHONORMAL, Moments, Program
from ..threads import map_threads, scratch


@vectorised
def _step(
    table: np.ndarray,
    flat: np.ndarray,
    totals: np.ndarray,
    moments: Moments,
    work: np.ndarray,
    rate: float,
    memory: float,
) -> None:
    for step in range(len(table)):
        start, k, n = table[step, 0], table[step, 1], table[step, 2] * table[step, 3]
        size, stop = k * n, start + k * n
        if k == n:
            continue  # A unitary only changes the bond's basis.
        entries, velocity = flat[start:stop], moments.velocity[start:stop]
        decay, rates = moments.decay[start:stop], moments.rates[start:stop]
        slope, bra, change = (
            work[:size],
            work[size : 2 * size],
            work[2 * size : 3 * size],
        )
        small = work[3 * size : 3 * size + k * k]
        tensor, gram = entries.reshape(k, n), small.reshape(k, k)
        for at in range(size):
            slope[at] = -decay[at] * entries[at]
            bra[at] = entries[at].conjugate()
        for part in range(len(totals)):
            total = totals[part, start:stop]
            for at in range(size):
                slope[at] += total[at].conjugate()
        # Only the slope across the rows' span changes the normalised state.
        np.dot(slope.reshape(k, n), bra.reshape(k, n).T, gram)
        np.dot(gram, tensor, change.reshape(k, n))
        for at in range(size):
            slope[at] -= change[at]
        for first in range(0, size, n):
            row = slope[first : first + n]
            square = np.float32(0)
            for at in range(n):
                square += row[at].real * row[at].real + row[at].imag * row[at].imag
            if not square < np.inf:
                square = np.float32(0)
                for at in range(n):
                    row[at] = 0
            spread = memory * moments.spread[start + first] + (1 - memory) * square
            moments.spread[start + first] = spread
            spread = max(spread, moments.floor[start + first])
            # Scaling before the momentum bounds what one unlikely row can do.
            scale = np.float32((1 - MOMENTUM) / (np.sqrt(spread) + 1e-12))
            for at in range(n):
                row[at] *= scale
        for at in range(size):
            velocity[at] = np.float32(MOMENTUM) * velocity[at] + slope[at]
            entries[at] += np.float32(rate) * rates[at] * velocity[at]
        # Newton-Schulz iterations take the rows back to orthonormal.
        for _ in range(ITERATIONS):
            for at in range(size):
                bra[at] = entries[at].conjugate()
            np.dot(tensor, bra.reshape(k, n).T, gram)
            for at in range(k):
                gram[at, at] -= 1
            error = np.float32(0)
            for at in range(k * k):
                error += (
                    small[at].real * small[at].real + small[at].imag * small[at].imag
                )
            np.dot(gram, tensor, change.reshape(k, n))
            scale = np.float32(0.5 / max(1.0, np.sqrt(error)))
            for at in range(size):
                entries[at] -= scale * change[at]
            if error < ORTHONORMAL:
                break


def step_isometries(
    flat: np.ndarray,
    program: Program,
    totals: np.ndarray,
    moments: Moments,
    rate: float,
    memory: float,
) -> None:
    """Move ``flat`` up the gradient in ``totals``, keeping every tensor an isometry.

    Each row of a tensor moves by about ``rate``. ``memory`` is the share of
    the running ``spread`` that stays.
    """

    def part(table: np.ndarray) -> None:
        work = scratch(4 * program.largest, flat.dtype)
        _step(table, flat, totals, moments, work, rate, memory)

    map_threads(part, program.parts if len(totals) > 1 else [program.table])
