"""Pass partly observed rows through a tree.

Densities square rounding errors, so all this is in double precision.
"""

import numpy as np

from ..data.errors import RowError
from ..kernels.cpu import factored
from ..tree.rooted import Rooted

DOUBTFUL = 1e-10
"""Rounding adds about 1e-14 to a trace, so one below this has few true digits."""


def double(rooted: Rooted) -> Rooted:
    return rooted.astype(np.result_type(rooted.dtype, float))


def refuse_impossible(possible: np.ndarray) -> None:
    if not possible.all():
        row = int(np.argmin(possible))
        where = f" in row {row}" if len(possible) > 1 else ""
        raise RowError(
            f"The evidence{where} is impossible: the model gives it probability zero.",
            row,
        )


class Evidence:
    """What follows from the observed cells of some rows, by the compiled kernel.

    Attributes
    ----------
    least : ndarray
        Once something has been asked, the least trace that a tensor gave each row.
    """

    least: np.ndarray

    def __init__(self, rooted: Rooted, codes: np.ndarray) -> None:
        # The kernel takes a writable array, which a worker's may not be.
        self.rooted, self.codes = rooted, codes.copy()

    @staticmethod
    def prepared(rooted: Rooted, both_ways: bool) -> tuple[Rooted, int]:
        """The tree to use, and the bytes for each row. Only scores go just one way."""
        rooted.routes(both_ways)
        return rooted, 32 * rooted.n_leaves

    def _filled(self, job: int, width: int) -> np.ndarray:
        logs = np.empty((len(self.codes), width))
        routes = self.rooted.routes(both_ways=job != factored.SCORE)
        self.least = factored.answer(job, routes, self.codes, logs.ravel())
        return logs

    def log_weights(self) -> np.ndarray:
        """Each row's log-probability, shared out between the states of the top edge."""
        return self._filled(factored.SCORE, self.rooted.steps[-1].shape[0])

    def without_each(self) -> np.ndarray:
        """``(rows, leaves)`` log-probabilities with one more cell summed out."""
        return self._filled(factored.WITHOUT_EACH, self.rooted.n_leaves)

    def posteriors(self) -> list[np.ndarray]:
        """For each site, the ``(holes, codes)`` probabilities of its missing cells."""
        routes, holes = self.rooted.routes(both_ways=True), (self.codes < 0).sum(0)
        widths = routes.n_codes[: len(holes)]
        ends = np.cumsum(holes * widths)
        flat, starts = np.empty(ends[-1]), ends - holes * widths
        self.least = factored.answer(
            factored.POSTERIORS, routes, self.codes, flat, cursors=starts.copy()
        )
        places = zip(starts.tolist(), ends.tolist(), widths.tolist(), strict=True)
        return [flat[start:end].reshape(-1, width) for start, end, width in places]

    def complete(self, rng: np.random.Generator) -> np.ndarray:
        """The rows with each hole drawn from its exact joint conditional."""
        codes, routes = self.codes.copy(), self.rooted.routes(both_ways=True)
        uniforms = rng.random((len(codes), self.rooted.n_leaves + self.rooted.top))
        self.least = factored.answer(
            factored.COMPLETE, routes, codes, np.empty(0), uniforms
        )
        return codes
