"""A table's rules, and making drawn rows obey them."""

from collections.abc import Hashable, Sequence

import numpy as np

from ..data import Given
from ..data.cells import Cells
from ..data.tables import encode_cells
from .equations import Equation
from .find_arithmetic import find_orders, find_sums
from .find_fixed import find_fixed
from .lookups import Lookup
from .rules import AtLeast, Fixed, FixedValue, Rule, Sum
from .table import Table

Keeper = Equation | Lookup

# Rules are sought on at most so many rows.
_SEARCHED_ROWS = 50_000


def find_rules(table: Table) -> list[Rule]:
    """The rules that nearly all rows obey, beyond what chance would give."""
    table = table.sample(_SEARCHED_ROWS)
    sums = list(find_sums(table))
    return [*sums, *find_orders(table, sums), *find_fixed(table)]


def keeper_of(rule: Rule, table: Table) -> Keeper:
    """What a rule comes to on these training rows."""
    if isinstance(rule, AtLeast | Sum):
        keeper: Keeper = Equation.fit(rule, table)
    elif isinstance(rule, Fixed | FixedValue):
        keeper = Lookup.fit(rule, table)
    else:
        raise TypeError(
            "A rule is an AtLeast, Sum, Fixed or FixedValue of quimb_att.synthesis, "
            f"not {rule!r}."
        )
    if (share := keeper.broken(table).mean()) > 0.5:
        raise ValueError(f"{share:.0%} of the rows break the rule {rule}.")
    return keeper


def _is_loose(keeper: Keeper) -> bool:
    return isinstance(keeper, Equation) and not keeper.solved


def _sources_first(keepers: Sequence[Keeper]) -> list[Keeper]:
    """An order in which a column is worked out before it is used, if there is one."""
    left, order = list(keepers), []
    while left:
        targets = {keeper.sites[0] for keeper in left}
        ready = [k for k in left if targets.isdisjoint(k.sites[1:])] or left[:1]
        order += ready
        left = [keeper for keeper in left if keeper not in ready]
    return order


def _allowed(evidence: Given, position: int, cells: Cells) -> np.ndarray | bool:
    if position not in evidence.masks:
        return True
    states, logs = encode_cells(evidence.schema.columns[position], cells, "score")
    return np.isfinite(logs) & (evidence.masks[position][states] > 0)


def mend(
    keepers: Sequence[Keeper], table: Table, evidence: Given
) -> tuple[set[Hashable], np.ndarray]:
    """Work out, in ``table``, the cells that rules fix.

    Returns the sites changed, and for each keeper the rows that it could not solve.
    """
    schema, changed = table.schema, set()
    stuck = {id(keeper): np.zeros(len(table), bool) for keeper in keepers}
    settled = {schema.sites[i] for i in evidence.values}
    given = settled | {schema.sites[i] for i in evidence.masks}
    for keeper in sorted(_sources_first(keepers), key=_is_loose, reverse=True):
        waiting, column = np.ones(len(table), bool), table.column
        own = stuck[id(keeper)]
        for site, values, rows in keeper.mendings(table, settled, given):
            cells = column(site).from_numbers(np.where(rows, values, table[site]))
            rows = rows & waiting & _allowed(evidence, schema.position(site), cells)
            table[site][rows] = column(site).numbers(cells)[rows]
            waiting &= ~rows
            changed |= {site} if rows.any() else set()
            if isinstance(keeper, Equation) and keeper.solved:
                own[:] = waiting & (own | ~np.isnan(values))
        settled |= set() if _is_loose(keeper) else set(keeper.sites)
    return changed, np.array([*stuck.values()])
