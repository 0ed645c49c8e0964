"""Collect a model's tensors into a quimb network."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np
import quimb.tensor as qtn

LABEL_IND = "label"
ROW_IND = "row"
INPUT_IND = "x{}"

#: Adds a fresh copy of the tensors that make a site's vector; returns its index.
Reader = Callable[[int], str]


class Wiring:
    """A network under construction, on top of each site's feature vectors.

    Parameters
    ----------
    tables : ndarray, shape (sites, dim, choices)
        The vector ``z`` of each site, for each value of its shared index.
    shared : sequence of str
        The index that all the copies of each site's input share.
    """

    def __init__(self, tables: np.ndarray, shared: Sequence[str]) -> None:
        self.tables = tables
        self.shared = shared
        self.tensors: list[qtn.Tensor] = []
        self._bonds = itertools.count()

    def bond(self) -> str:
        return f"b{next(self._bonds)}"

    def add(self, data: np.ndarray, inds: Sequence[str], *tags: str) -> None:
        self.tensors.append(qtn.Tensor(np.array(data, float), inds, tags))

    def read(self, site: int) -> str:
        """The reader of the feature vectors."""
        table, ind = self.tables[site], self.bond()
        vectors = np.vstack([np.ones(table.shape[1]), table])
        self.add(vectors, (ind, self.shared[site]), "FEATURE", f"I{site}")
        return ind
