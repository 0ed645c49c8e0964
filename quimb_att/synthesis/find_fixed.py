"""Finding the labels and the holes that another column fixes.

With the rows in the order of one column, whatever it fixes hardly changes from a row to
the next. One pass so tests that column against all the others.
"""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from .lookups import answers_of, keys_of
from .rules import NEARLY, SURPRISE, Fixed, FixedValue
from .table import Table

# Each label is tried alone in a column of up to so many.
_FEW_LABELS = 12
# As many rows are used as keep the comparisons within this, and at least so many.
_WORK, _LEAST_ROWS = 1 << 30, 1000
# Of the changes that chance would give, this share may remain: in a column of two even
# labels, a row that breaks a rule makes two changes where chance makes a half.
_CHANGES = 4 * NEARLY


class _Question(NamedTuple):
    """What may be fixed in a column: all of it, or whether it has one ``value``."""

    position: int
    value: float | None


def _questions(table: Table) -> Iterator[_Question]:
    for i, values in enumerate(table.values):
        labels = np.unique(values[~np.isnan(values)])
        if 1 < len(labels) <= len(table) / 2:
            yield _Question(i, None)
        if 0 < np.isnan(values).sum() < len(table):
            yield _Question(i, np.nan)
        if 2 < len(labels) <= _FEW_LABELS and not table.schema.columns[i].measure:
            yield from (_Question(i, label) for label in labels.tolist())


def _coded(table: Table, question: _Question) -> np.ndarray:
    """Its answers as numbers from 0, with -1 where there is none."""
    answers = answers_of(table.values[question.position], question.value)
    known, codes = ~np.isnan(answers), np.full(len(table), -1, np.int16)
    codes[known] = np.unique(answers[known], return_inverse=True)[1]
    return codes


def _changes(answers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where a row and the next differ, and where both have an answer."""
    pairs = (answers[1:] >= 0) & (answers[:-1] >= 0)
    return pairs & (answers[1:] != answers[:-1]), pairs


def _rate(answers: np.ndarray) -> np.ndarray:
    """How often each answer changes by chance, if the rows are in a random order."""
    changes, pairs = _changes(answers)
    return changes.sum(0) / pairs.sum(0).clip(1)


def _candidates(table: Table, questions: list[_Question]) -> np.ndarray:
    """For each column and question, its share of chance's changes, or infinity."""
    columns = table.schema.columns
    codes = np.stack([_coded(table, question) for question in questions], 1)
    of_holes = np.array([q.value is not None and np.isnan(q.value) for q in questions])
    of_labels = of_holes | [not columns[q.position].is_quantity for q in questions]
    found = np.full((len(columns), len(questions)), np.inf)
    usual, stretches, least = _rate(codes), codes.max(0), SURPRISE + np.log(found.size)
    for by, column in enumerate(columns):
        order = np.argsort(keys := keys_of(table.values[by]), kind="stable")
        changes, pairs = _changes(codes[order])
        chance, same = usual, keys[order[1:]] == keys[order[:-1]]
        if (holes := np.isinf(keys)).any():
            # A hole fixes only other holes.
            chance = np.where(of_holes, usual, _rate(codes[~holes]))
            pairs[holes[order[1:]]] &= of_holes
            changes &= pairs
        tests = []
        if same.mean() >= 0.5:
            tests.append((changes[same].sum(0), pairs[same].sum(0)))
        if column.is_quantity:
            # Or else each answer has one stretch of the keys.
            tests.append((changes.sum(0) - stretches, pairs.sum(0)))
        for changed, tried in tests:
            share = changed.clip(0) / (chance * tried).clip(1)
            holds = (share <= _CHANGES) & (chance * tried >= least)
            # A number that fixes another is likely to stand for one person.
            holds &= of_labels | (not column.is_quantity)
            found[by, holds] = np.minimum(found[by], share)[holds]
    found[[q.position for q in questions], range(len(questions))] = np.inf
    return found


def find_fixed(table: Table) -> Iterator[Fixed | FixedValue]:
    """For each thing that is fixed, the simplest column that fixes it."""
    sites, columns = table.schema.sites, table.schema.columns
    if sum(column.is_quantity for column in columns) > 1:
        # Here equal rows are copies, in which everything would seem fixed.
        table = table.taking(np.unique(keys_of(table.values), True, axis=1)[1])
    table = table.sample(max(_LEAST_ROWS, _WORK // len(sites) ** 2))
    if not (questions := list(_questions(table))):
        return
    shares = _candidates(table, questions).T
    linked: set[tuple[frozenset[int], bool]] = set()
    whole: set[int] = set()
    for k in sorted(
        range(len(questions)), key=lambda k: questions[k].value is not None
    ):
        (i, value), able = questions[k], np.flatnonzero(np.isfinite(shares[k])).tolist()
        of_holes = value is not None and bool(np.isnan(value))
        if not able or (i in whole and not of_holes):
            continue
        by = min(able, key=lambda j: (shares[k, j] > 0, columns[j].n_states))
        if (link := (frozenset((i, by)), of_holes)) in linked:
            continue
        linked.add(link)
        if value is None:
            whole.add(i)
            yield Fixed(sites[i], sites[by])
        else:
            label: Hashable = columns[i].from_numbers(np.array([value])).to_numpy()[0]
            yield FixedValue(sites[i], label, sites[by])
