"""A weighted sum of trees with different structures."""

import dataclasses
import itertools
from collections.abc import Callable, Hashable, Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .backends import Array
from .born_tree import BornTree
from .data import Schema
from .inference.forest import Forest
from .io import Packed, Saved
from .limits import Seed, check_count
from .queries import Queries
from .training.driver import train
from .training.levels import plan_levels
from .training.options import TrainingOptions

# Training makes most starts anew on their own rows, so the rest can be copies.
_MADE_STARTS = 4


class BornMixture(Saved, Queries):
    """``p(x) = sum(weights[i] * p_i(x))`` over Born trees on the same columns.

    Trees that overfit in different ways average to a better model than any one.

    Parameters
    ----------
    trees : sequence of BornTree
    weights : array_like, optional
        Positive, and by default equal. They are scaled to sum to one.
    levels : sequence of int, optional
        How many trees in a row share the training rows out between them, as clusters.
        By default each tree takes all rows.
    """

    def __init__(
        self,
        trees: Iterable[BornTree],
        weights: ArrayLike | None = None,
        levels: Iterable[int] | None = None,
    ) -> None:
        self.trees = tuple(trees)
        if not self.trees or not all(isinstance(tree, BornTree) for tree in self.trees):
            raise ValueError("A mixture needs one or more BornTree objects.")
        if any(tree.schema != self.schema for tree in self.trees):
            raise ValueError("The trees of a mixture must read the same columns alike.")
        weights = (
            np.ones(len(self.trees)) if weights is None else np.array(weights, float)
        )
        if (
            weights.shape != (len(self.trees),)
            or not (np.isfinite(weights) & (weights > 0)).all()
        ):
            raise ValueError(
                f"weights must be {len(self.trees)} positive numbers, not {weights}."
            )
        self.weights = (
            weights if abs(weights.sum() - 1) < 1e-14 else weights / weights.sum()
        )
        levels = [1] * len(self.trees) if levels is None else levels
        self.levels = tuple(check_count("levels", count) for count in levels)
        if sum(self.levels) != len(self.trees):
            raise ValueError(f"levels must add up to the {len(self.trees)} trees.")

    @classmethod
    def from_data(
        cls, data: Any, *, n_trees: int | None = None, seed: Seed = None, **options: Any
    ) -> Self:
        """Starting trees for these columns, in levels that suit the number of rows.

        Parameters
        ----------
        data : array_like or data frame
        n_trees : int, optional
            By default as many as make ten levels: from 10 for few rows, up to 31.
        seed : int or numpy.random.Generator, optional
        **options
            As in :meth:`BornTree.from_data`.
        """
        if n_trees is not None:
            check_count("n_trees", n_trees)
        starts = BornTree._starts(data, seed=seed, **options)
        first, rows = next(starts)
        levels = plan_levels(rows, first.schema.sizes, n_trees)
        others = itertools.islice(starts, min(sum(levels), _MADE_STARTS) - 1)
        made = [first, *(tree for tree, _ in others)]
        trees = [made[i % len(made)].copy() for i in range(sum(levels))]
        return cls(trees, None, levels)

    @property
    def schema(self) -> Schema:
        """How each column of the data maps to the states of a site."""
        return self.trees[0].schema

    @property
    def sites(self) -> tuple[Hashable, ...]:
        """The columns."""
        return self.schema.sites

    def __repr__(self) -> str:
        return f"BornMixture(trees={len(self.trees)}, sites={len(self.sites)})"

    def copy(self) -> Self:
        """A mixture that trains apart from this one."""
        return type(self)(
            [tree.copy() for tree in self.trees], self.weights, self.levels
        )

    def apply_to_arrays(self, function: Callable[[Any], Any]) -> None:
        """Apply ``function`` to every array of every tree, as quimb does."""
        for tree in self.trees:
            tree.apply_to_arrays(function)

    def draw(self, *args: Any, **options: Any) -> Any:
        """Draw the first tree, which training fits to all the rows."""
        return self.trees[0].draw(*args, **options)

    def _forest(self) -> Forest:
        trees = [tree._rooted() for tree in self.trees]
        return Forest(trees, self.weights, self.schema.sizes)

    def _any_array(self) -> Array:
        return self.trees[0]._any_array()

    def _train(self, data: Any, options: TrainingOptions) -> bool:
        def reweigh(weights: np.ndarray) -> None:
            self.weights = weights

        options = dataclasses.replace(options, restart=bool(options.restart))
        return train(self, self.trees, data, options, self.levels, reweigh)

    def optimize(self, data: Any, **options: Any) -> Self:
        """Train every tree, and weigh them on rows that none was trained on.

        The ``options`` are those of :class:`TrainingOptions`.
        """
        self._train(data, TrainingOptions.read(options))
        return self

    def _pack(self) -> Packed:
        # All read the columns alike, so the first tree's schema serves for all.
        packed = (tree._pack(with_schema=not i) for i, tree in enumerate(self.trees))
        headers, parts = zip(*packed, strict=True)
        arrays = {
            f"{index}.{name}": array
            for index, part in enumerate(parts)
            for name, array in part.items()
        }
        return {"trees": headers, "levels": self.levels}, arrays | {
            "weights": self.weights
        }

    @classmethod
    def _unpack(cls, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        trees = []
        for index, own in enumerate(header["trees"]):
            prefix = f"{index}."
            part = {
                k.removeprefix(prefix): a
                for k, a in arrays.items()
                if k.startswith(prefix)
            }
            trees.append(BornTree._unpack(own, part))
            trees[-1]._schema = trees[-1]._schema or trees[0]._schema
        return cls(trees, arrays["weights"], header.get("levels"))
