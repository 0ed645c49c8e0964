"""The starts that one set of rows suggests, for a run to choose between."""

import functools
from collections.abc import Callable

import numpy as np
from scipy import sparse

from ...backends import to_host
from ...data.context import FEW_LABELS
from ...tree.leaves import on_bases, wide_sites, with_bases
from ...tree.random import feasible_sizes, leaf_sizes, n_entries
from ...tree.state import TreeState
from ...tree.topology import MIN_LEAVES, Topology
from ..rows import Rows
from ..rules import Rules
from ..stream import Stream
from ..task import Task
from .classes import Classes
from .constrained import constrained, relation_links
from .correlators import measured_links, measured_state
from .counts import counted_table
from .couplings import Couplings
from .families import family_bonds
from .grafting import regraft
from .product import clustered, product_state
from .quartets import hidden_tree, tested_bonds
from .relations import Relation, find_relations

# The rows that show which values the parts of a sum take.
_SUMMED_ROWS = 16384
_COUNTED_ROWS = 1 << 22
# Half a gigabyte.
_MOST_ENTRIES = 1 << 26


class Starts:
    """Each method makes one start on the host, or None if the rows suggest none.

    ``topology`` is the user's, which only the ``rules`` may allow them to leave.
    """

    def __init__(
        self,
        rows: Rows | Stream,
        task: Task,
        rules: Rules,
        topology: Topology,
        dtype: np.dtype,
        rng: np.random.Generator,
    ) -> None:
        self._rows, self._task, self._rules = task.sites.binned(rows, rng), task, rules
        self._sites = task.sites
        self._topology, self._dtype, self._rng = topology, dtype, rng

    @functools.cached_property
    def _couplings(self) -> Couplings:
        sizes, variant = self._sites.sizes, self._task.variant
        return Couplings.measure(self._rows, sizes, self._rng, variant)

    def _shaped(self, links: sparse.csr_array) -> Topology:
        """The best structure for ``links`` that the rules allow."""
        if not self._rules.may_reshape:
            return self._topology
        if self._rules.restart or self._rules.clustered:
            return clustered(links, self._couplings.chance, self._rng)
        return regraft(self._topology, links, self._couplings.chance, self._rng)

    @functools.cached_property
    def _linked(self) -> Topology:
        return self._shaped(self._couplings.links())

    @functools.cached_property
    def _relations(self) -> list[Relation]:
        states = self._sites.states
        few = len(states) <= MIN_LEAVES
        return [] if few else find_relations(self._rows, states, self._rng)

    def _product(self, topology: Topology, spare: int = 1) -> TreeState:
        """On the bins. Its bonds leave room to become ``spare`` times as large."""
        max_bond = max(1, self._rules.max_bond // spare)
        setting = self._couplings, max_bond, self._dtype, self._rng
        return product_state(topology.copy(), *setting)

    def product_on(self, topology: Topology) -> TreeState:
        return self._sites.lifted(self._product(topology))

    def given(self) -> TreeState:
        """The product of the marginals, on the user's structure."""
        return self.product_on(self._topology)

    def linked(self) -> TreeState:
        """That product, on a structure that keeps linked sites together."""
        return self.product_on(self._linked)

    def measured(self) -> TreeState:
        """For shots: a random state, with linked sites kept together."""
        tables, topology, rng = self._sites.measurements, self._topology, self._rng
        if self._rules.may_reshape:
            assert isinstance(self._rows, Rows)
            topology = clustered(measured_links(self._rows, tables, rng), 0.0, rng)
        setting = tables, self._rules.max_bond, self._dtype, rng
        return with_bases(measured_state(topology.copy(), *setting), tables)

    def hidden_topology(self, guess: Topology) -> Topology | None:
        return hidden_tree(guess, self._rows, self._sites.sizes, self._rng)

    def tested_bonds(self, topology: Topology) -> set[int]:
        return tested_bonds(topology, self._rows, self._sites.sizes, self._rng)

    def family_bonds(self, topology: Topology) -> set[int]:
        if max(self._sites.sizes) <= FEW_LABELS:
            return set()
        return family_bonds(topology, self._couplings.parents)

    def hidden(self) -> TreeState | None:
        """That product, on the tree of hidden variables."""
        # The four-point test sees only pairs, so it would misplace a parity's bits.
        if any(relation.modulus == 2 for relation in self._relations):
            return None
        guess = self._topology if self._rules.clustered else self._linked
        topology = self.hidden_topology(guess)
        return None if topology is None else self.product_on(topology)

    def constrained(self) -> TreeState | None:
        """A state that obeys the rows' parities and sums."""
        rows, rng, states = self._rows, self._rng, self._sites.states
        if not (found := self._relations):
            return None
        links = self._couplings.links() + relation_links(found, len(states))
        state = self._product(self._shaped(links), spare=2)
        codes = rows.batch(_SUMMED_ROWS, rng).codes
        state = constrained(state, found, codes, self._rules.max_bond, rng)
        return self._sites.lifted(state)

    @functools.cached_property
    def classes(self) -> Classes:
        """The mixture of products that `classed` follows."""
        return Classes.fit(
            self._rows, self._sites.sizes, self._rules.max_bond, self._rng
        )

    def classed_log_prob(self, codes: np.ndarray) -> np.ndarray:
        sites = self._sites
        return self.classes.log_prob(sites.bins(codes)) + sites.log_shares(codes)

    def classed(self, topology: Topology) -> TreeState | None:
        """That mixture as a tree, unless it would be very large."""
        bonds = [len(self.classes.shares)] * len(topology.bonds)
        sizes = feasible_sizes(topology, leaf_sizes(self._sites.sizes) + bonds)
        if not bonds or n_entries(topology, sizes) > _MOST_ENTRIES:
            return None
        state = self.classes.state(topology.copy(), self._dtype, self._rng)
        return self._sites.lifted(state)

    def counted(self, trained: TreeState) -> TreeState | None:
        """The table of a tree that is one tensor on many labels, and else None."""
        if trained.topology.bonds or self._sites.smooth or not wide_sites(trained):
            return None
        rows = self._rows.batch(_COUNTED_ROWS, self._rng)
        if not len(rows := rows[rows.codes.min(1) >= 0]):
            return None
        state = on_bases(trained.mapped(to_host).normalised(), {})
        table = abs(state.tensors[0].transpose(np.argsort(state.topology.legs[0]))) ** 2
        roots = np.sqrt(counted_table(rows, table), out=table).astype(
            self._dtype, copy=False
        )
        return TreeState(Topology([range(MIN_LEAVES)]), [roots])


Start = Callable[[Starts], TreeState | None]
