"""A table in, and a table like it out."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from ..data import Given, Schema
from ..data.arrays import build_array
from ..data.cells import Cells
from ..data.frames import Frame, build_frame
from ..limits import check_count, check_memory
from ..synthesis import Report, Rule
from ..synthesis.closeness import PROBE_ROWS, closeness, nearest
from ..synthesis.equations import Equation
from ..synthesis.keeping import find_rules, keeper_of, mend
from ..synthesis.placeholders import Placeholders, holds_ids
from ..synthesis.table import Table
from .base import (
    BornEstimator,
    RandomState,
    documented,
    new_site,
    seed_of,
    with_column,
)

# From so many rows, training is brisk. On 9,000 rows of houses, the finer fit put 54.6%
# of the samples nearer to the training rows than to others, and this one 52%.
_BRISK_ROWS = 2000
# Sampling is refused if, among so many rows, under this share keep the rules.
_TRIAL_ROWS, _LEAST_KEPT = 20_000, 1e-3
# The fewest and the most cells that are drawn at once.
_LEAST_ROWS, _MOST_CELLS = 256, 1 << 22
# The fewest and the most synthetic rows in a report.
_REPORTED_ROWS = 10_000, 100_000


@documented
@dataclass(eq=False, repr=False, kw_only=True)
class BornTreeSynthesizer(BornEstimator):
    """Makes new rows like a table's: with its holes and its rules, but not its ids.

    After ``fit``, ``rules_`` lists the rules that every sample keeps, and ``ids_`` the
    columns that get placeholders. This is not differential privacy.

    Parameters
    ----------
    rules : "auto" or sequence
        Rules of :mod:`quimb_att.synthesis`. Where ``"auto"`` is among them, those that
        nearly all training rows obey are added.
    ids : sequence of columns
        More columns to treat as ids. To model one that looks like an id, say how to
        read it in ``columns``.
    """

    rules: str | Sequence[Rule | str] = "auto"
    ids: Sequence[Hashable] = ()

    _saved_private = (
        *("_inputs", "_keepers", "_placeholders", "_form", "_width"),
        *("_seed", "_n_sampled", "_probe", "_to_training"),
    )
    # Five trees are half as easy to tell from real rows as one.
    _usual_trees = 5

    def _find_ids(self, X: Any, columns: dict[Any, Any]) -> dict[Any, Placeholders]:
        named = [self.ids] if isinstance(self.ids, str) else list(self.ids)
        if not Frame.accepts(X):
            if named:
                raise ValueError("Only a data frame can have ids.")
            return {}
        frame, found = Frame(X), {}
        place = Schema.plain(frame.sites, [2] * len(frame.sites)).position
        chosen, stated = set(map(place, named)), set(map(place, columns.keys() - {...}))
        for i, site in enumerate(frame.sites):
            if i in chosen or (i not in stated and columns[...] in (None, "auto")):
                cells, dtype = frame.read(i)
                if i in chosen or holds_ids(cells):
                    found[site] = Placeholders.fit(cells, dtype)
        return found

    def _read_rules(self, table: Table) -> list[Rule]:
        given: Any = self.rules
        given = list(given if isinstance(given, list | tuple) else [given])
        own = [rule for rule in given if rule != "auto"]
        found = find_rules(table) if len(own) < len(given) else []
        return list(dict.fromkeys([*own, *found]))

    def _fit(self, X: Any, y: Any, sample_weight: ArrayLike | None) -> None:
        X = self._check(X, reset=True)
        columns = self._columns(X)
        self._placeholders = self._find_ids(X, columns)
        self.ids_ = list(self._placeholders)
        columns |= dict.fromkeys(self.ids_, "ignore")
        schema = Schema.infer(X, columns=columns, missing="value")
        table = Table.of(schema, schema.cells(X))
        self.rules_ = self._read_rules(table)
        self._keepers = [keeper_of(rule, table) for rule in self.rules_]
        self._form, self._width = schema.form, len(schema.sites)
        shown = {*schema.sites, *self.ids_}
        self._inputs = (
            [s for s in Frame(X).sites if s in shown] if schema.dtypes else []
        )

        data = self._with_extras(X, table)
        width = X.shape[1]
        extras = (
            Frame(data).sites[width:] if schema.dtypes else range(width, data.shape[1])
        )
        columns |= dict.fromkeys(extras, "auto")
        brisk = len(table) > _BRISK_ROWS
        self._train(data, columns, sample_weight, list(schema.sites), brisk=brisk)
        self._seed, self._n_sampled = seed_of(self.random_state), 0
        # A report needs only these distances, so no training row is kept.
        probe = self._own_rows(PROBE_ROWS, np.random.default_rng(self._seed))
        self._probe, self._to_training = probe.values, nearest(probe, table)

    def _with_extras(self, X: Any, table: Table) -> Any:
        """``X`` and, for the model alone, its remainders and the holes in its ids."""
        for i, keeper in enumerate(self._keepers):
            if (
                isinstance(keeper, Equation)
                and (own := keeper.extra(table)) is not None
            ):
                name = new_site(X, f"remainder of {keeper.sites[0]}")
                X = with_column(X, name, own)
                self._keepers[i] = replace(keeper, name=name)
        for site, placeholders in self._placeholders.items():
            frame = Frame(X)
            if (holes := frame.cells(frame.sites.index(site)).holes).any():
                X = with_column(X, name := new_site(X, f"no {site}"), holes)
                self._placeholders[site] = replace(placeholders, holes=name)
        return X

    def _kept(
        self, n: int, evidence: Given, rng: np.random.Generator
    ) -> tuple[list[Cells], np.ndarray]:
        """Those of ``n`` new rows that keep the rules, and how many broke each."""
        schema = self.model_.schema
        codes = self.model_._sample_codes(n, evidence, rng)
        values = {schema.sites[i]: value for i, value in evidence.values.items()}
        cells = schema.holding(evidence.schema.draw(codes, rng), values)
        if not self._keepers:
            return cells, np.zeros(0)
        table = Table.of(schema, cells)
        changed, stuck = mend(self._keepers, table, evidence)
        for site in changed:
            cells[schema.position(site)] = table.column(site).from_numbers(table[site])
        broken = stuck | np.array([keeper.broken(table) for keeper in self._keepers])
        rows = np.flatnonzero(~broken.any(0))
        return [own.taking(rows) for own in cells], broken.sum(1)

    def _draw(self, n: int, given: Any, rng: np.random.Generator) -> list[Cells]:
        schema = self.model_.schema
        if ids := [site for site in self.ids_ if site in dict(given or {})]:
            raise ValueError(f"{ids[0]!r} holds ids, so it cannot be given.")
        evidence, tried, kept = Given.read(schema, given), 0, 0
        pieces: list[list[Cells]] = []
        while kept < n or not pieces:
            wanted = int(1.05 * (n - kept) * (tried + 1) / (kept + 1))
            size = max(_LEAST_ROWS, min(wanted, _MOST_CELLS // len(schema.sites)))
            cells, broken = self._kept(size, evidence, rng)
            pieces.append(cells)
            tried, kept = tried + size, kept + len(cells[0].holes)
            if tried >= _TRIAL_ROWS and kept < min(n, _LEAST_KEPT * tried):
                raise ValueError(
                    f"Hardly any row{' with this evidence' * bool(given)} keeps the "
                    f'rule "{self.rules_[broken.argmax()]}". If it held by '
                    "chance, fit again with rules= set to the others in rules_."
                )
        return [
            Cells.joined(own).taking(np.arange(n)) for own in zip(*pieces, strict=True)
        ]

    @property
    def _schema(self) -> Schema:
        """The user's own columns, without the extra ones."""
        schema, width = self.model_.schema, self._width
        own = schema.sites[:width], schema.columns[:width]
        return Schema(*own, self._form, schema.dtypes[:width], schema.ignored)

    def _own_rows(self, n: int, rng: np.random.Generator) -> Table:
        return Table.of(self._schema, self._draw(n, None, rng)[: self._width])

    def sample(
        self,
        n: int = 1,
        given: Mapping[Hashable, Any] | None = None,
        *,
        random_state: RandomState = None,
    ) -> Any:
        """Draw ``n`` new rows, in the form of the training data.

        Parameters
        ----------
        n : int
        given : dict, optional
            Column to a value, a set of values, ``slice(low, high)`` or None for a hole.
        random_state : int or numpy.random.RandomState, optional
            By default each call goes on from the last, so that neither rows nor ids
            recur. With a seed, the result is always the same.
        """
        check_is_fitted(self, "model_")
        n, schema = check_count("n", n, 0), self.model_.schema
        size = 40 * n * len(schema.sites)
        check_memory(size, f"{n:,} samples", "Draw them in several calls.")
        start = self._n_sampled if random_state is None else 0
        seed = self._seed if random_state is None else seed_of(random_state)
        drawn = self._draw(n, given, np.random.default_rng([seed, start + 1]))
        self._n_sampled = max(self._n_sampled, start + n)
        drawn = [cells.written() for cells in drawn]
        if not schema.dtypes:
            return build_array(drawn[: self._width], np.dtype(self._form))
        typed = dict(
            zip(schema.sites, zip(drawn, schema.dtypes, strict=True), strict=True)
        )
        for site, own in self._placeholders.items():
            holes = typed[own.holes][0].values if own.holes else np.zeros(n)
            typed[site] = own.cells(start, holes.astype(bool)), own.dtype
        return build_frame({site: typed[site] for site in self._inputs}, self._form)

    def report(self, held_out: Any) -> Report:
        """Compare synthetic rows with real ones that ``fit`` has not seen.

        Returns
        -------
        quimb_att.synthesis.Report
            Print it, or call its ``draw``.
        """
        held_out, schema = self._check(held_out), self._schema
        real = Table.of(schema, schema.cells(held_out))
        rows = int(np.clip(len(real), *_REPORTED_ROWS))
        synthetic = self._own_rows(rows, np.random.default_rng(self._seed))
        to_held = nearest(Table(schema, self._probe), real)
        obeyed = (1 - float(keeper.broken(real).mean()) for keeper in self._keepers)
        rules = dict(zip(self.rules_, obeyed, strict=True))
        return Report.of(real, synthetic, closeness(self._to_training, to_held), rules)
