"""Discrete graphical models as quimb networks, with exact inference."""

import math
import numbers
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import quimb.tensor as qtn
from numpy.typing import ArrayLike
from quimb.tensor.tensor_core import COPY_mps_tensors
from scipy.special import softmax

from ..backends import to_host
from .contraction import Optimize, Term, log_contract

Given = Mapping[Hashable, Hashable] | None


def _read_factor(
    number: int, names: Sequence[Hashable], table: ArrayLike
) -> tuple[tuple[Hashable, ...], np.ndarray]:
    names = (names,) if isinstance(names, str) else tuple(names)
    if hasattr(table, "columns"):
        raise TypeError(
            f"Factor {number} is a data frame, whose labels would be ignored: order "
            "it as the states are, and pass its .to_numpy()."
        )
    if np.iscomplexobj(table):
        raise ValueError(f"Factor {number} is complex, but weights must be real.")
    table = np.array(table, float)
    if table.ndim != len(names) or len(set(names)) != len(names) or not table.size:
        raise ValueError(
            f"Factor {number} needs one axis for each of its distinct variables, "
            f"but has shape {table.shape} for {names}."
        )
    if not (np.isfinite(table) & (table >= 0)).all():
        raise ValueError(f"Factor {number} has a negative, NaN or infinite entry.")
    return names, table


def _index_names(variables: Sequence[Hashable]) -> dict[Hashable, str]:
    """``str(name)``, with primes added where two variables print alike."""
    inds: dict[Hashable, str] = {}
    taken = set()
    for name in sorted(variables, key=lambda name: not isinstance(name, str)):
        ind = str(name)
        while ind in taken:
            ind += "'"
        inds[name] = ind
        taken.add(ind)
    return inds


def _pgmpy_name(name: Hashable) -> Hashable:
    """A dynamic network's node as the ``(name, time)`` that it equals."""
    return name.to_tuple() if hasattr(name, "to_tuple") else name


class FactorGraph:
    """A distribution ``p(x) = sum_h prod_c f_c(x, h) / Z`` over discrete variables.

    Parameters
    ----------
    factors : iterable of (variables, table)
        Each table is non-negative, with one axis for each of its variables.
    hidden : iterable of variables
        Those that `network` sums over. Queries can still ask about them.
    states : mapping of variable to sequence, optional
        Names for the positions along a variable's axis. The default is 0, 1, ...
    optimize : str or cotengra optimizer
        How cotengra finds each query's contraction order.

    Attributes
    ----------
    variables : list
    visible : list
        The variables that are not hidden.
    states : dict of variable to list
    inds : dict of variable to str
        Each variable's index in `network`.
    """

    def __init__(
        self,
        factors: Iterable[tuple[Sequence[Hashable], ArrayLike]],
        *,
        hidden: Iterable[Hashable] = (),
        states: Mapping[Hashable, Iterable[Hashable]] | None = None,
        optimize: Optimize = "auto",
    ) -> None:
        self.factors = [_read_factor(i, *factor) for i, factor in enumerate(factors)]
        if not self.factors:
            raise ValueError("A factor graph needs at least one factor.")
        self.optimize = optimize
        self.states = {name: list(s) for name, s in (states or {}).items()}
        for names, table in self.factors:
            for name, size in zip(names, table.shape, strict=True):
                known = len(self.states.setdefault(name, list(range(size))))
                if known != size:
                    raise ValueError(
                        f"{name!r} has {known} states, but {size} in the factor on "
                        f"{names}."
                    )
        self.variables = list(self.states)
        # A variable that no factor mentions is uniform.
        mentioned = {name for names, _ in self.factors for name in names}
        self.factors += [
            ((name,), np.ones(len(self.states[name])))
            for name in self.variables
            if name not in mentioned
        ]
        self.inds = _index_names(self.variables)
        self.hidden = self._known([hidden] if isinstance(hidden, str) else hidden)
        summed = set(self.hidden)
        self.visible = [name for name in self.variables if name not in summed]

    @classmethod
    def from_pgmpy(cls, model: Any, **options: Any) -> FactorGraph:
        """Convert a discrete Bayesian, dynamic or Markov network, or a factor graph.

        State names carry over, and latent variables become hidden.
        """
        if hasattr(model, "get_cpds"):
            # As in pgmpy, a variable's first table is the one that counts.
            cpds = {cpd.variable: cpd for cpd in reversed(model.cpds)}
            parts = [cpd for cpd in model.cpds if cpds[cpd.variable] is cpd]
        elif hasattr(model, "get_factors"):
            parts = model.get_factors()
        else:
            raise TypeError(f"Expected a pgmpy model, not {type(model).__name__}.")
        if not all(hasattr(part, "state_names") for part in parts):
            raise TypeError("Only pgmpy models with discrete tables can be converted.")
        model.check_model()
        states: dict[Hashable, list] = {}
        factors = []
        for part in parts:
            table, names = to_host(part.values), list(map(_pgmpy_name, part.variables))
            for axis, name in enumerate(names):
                own = list(part.state_names[name])
                order = states.setdefault(name, own)
                if set(own) != set(order):
                    raise ValueError(f"{name!r} has states {order}, but also {own}.")
                table = table.take([own.index(state) for state in order], axis)
            factors.append((names, table))
        # A dynamic network's own check lets this pass.
        if hasattr(model, "get_cpds") and (
            bare := [n for n in states if n not in cpds]
        ):
            raise ValueError(f"The parents {bare} have no CPD of their own: add one.")
        options.setdefault("hidden", sorted(getattr(model, "latents", ()), key=str))
        return cls(factors, states=states, **options)

    def __repr__(self) -> str:
        return (
            f"FactorGraph({len(self.factors)} factors, {len(self.visible)} visible "
            f"and {len(self.hidden)} hidden variables)"
        )

    def _known(self, names: Iterable[Hashable]) -> list[Hashable]:
        names = list(names)
        for name in names:
            if name not in self.states:
                raise ValueError(f"There is no variable {name!r}.")
        return names

    def _position(self, name: Hashable, state: Hashable) -> int:
        """A state's name, or its position where the names are not numbers."""
        states = self.states[name]
        if state in states:
            return states.index(state)
        by_position = not any(isinstance(s, numbers.Number) for s in states)
        if (
            by_position
            and isinstance(state, int | np.integer)
            and not isinstance(state, bool)
            and 0 <= state < len(states)
        ):
            return int(state)
        raise ValueError(f"{name!r} has no state {state!r}: its states are {states}.")

    def _positions(self, given: Given) -> dict[Hashable, int]:
        given = dict({} if given is None else given)
        return {name: self._position(name, given[name]) for name in self._known(given)}

    def _sliced(self, fixed: Mapping[Hashable, int]) -> list[tuple[np.ndarray, Term]]:
        """Each factor's table at the ``fixed`` positions, and its other indices."""
        return [
            (
                np.array(table[tuple(fixed.get(name, slice(None)) for name in names)]),
                tuple(self.inds[name] for name in names if name not in fixed),
            )
            for names, table in self.factors
        ]

    def network(
        self, *, given: Given = None, copy_tensors: bool = False
    ) -> qtn.TensorNetwork:
        """One tensor for each factor, with the index ``inds[name]`` for a variable.

        Parameters
        ----------
        given : mapping of variable to state, optional
            Evidence. These indices are fixed, and so disappear.
        copy_tensors : bool
            By default a variable is one hyper-index, shared by all its factors:
            name the ``output_inds`` when you contract. With copy tensors the
            network is an ordinary one, open on exactly the visible variables.
        """
        fixed = self._positions(given)
        tensors = [
            qtn.Tensor(table, inds, ("FACTOR", f"F{number}"))
            for number, (table, inds) in enumerate(self._sliced(fixed))
        ]
        tn = qtn.TensorNetwork(tensors, virtual=True)
        if copy_tensors:
            hidden = set(self.hidden)
            for name in self.variables:
                if name not in fixed:
                    _insert_copies(tn, self.inds[name], name in hidden)
        return tn

    def _log_weights(
        self, names: list[Hashable], fixed: Mapping[Hashable, int]
    ) -> np.ndarray:
        """The log of the unnormalised table of ``names``, one axis each."""
        tables, terms = zip(*self._sliced(fixed), strict=True)
        output = tuple(self.inds[name] for name in names)
        return log_contract(tables, terms, output, self.optimize)

    def log_partition(self, *, given: Given = None) -> float:
        """The log of the total weight of the states that agree with ``given``."""
        return float(self._log_weights([], self._positions(given)))

    def partition(self, *, given: Given = None) -> float:
        """``Z``. Large models need `log_partition`."""
        return float(np.exp(self.log_partition(given=given)))

    def log_evidence(self, given: Given) -> float:
        """The log-probability of ``given``, with all other variables summed out."""
        total = self.log_partition()
        if total == -math.inf:
            raise ValueError("Every state has weight zero.")
        return self.log_partition(given=given) - total

    def evidence(self, given: Given) -> float:
        """The probability of ``given``."""
        return math.exp(self.log_evidence(given))

    def marginal(
        self, variables: Hashable | Iterable[Hashable], *, given: Given = None
    ) -> np.ndarray:
        """The probability table of a variable or a list of them, one axis each."""
        if (
            isinstance(variables, str)
            or not isinstance(variables, Iterable)
            or (isinstance(variables, tuple) and variables in self.states)
        ):
            variables = [variables]
        names = self._known(variables)
        if len(set(names)) < len(names):
            raise ValueError(f"A variable is repeated in {names}.")
        fixed = self._positions(given)
        logs = self._log_weights([name for name in names if name not in fixed], fixed)
        if logs.max() == -math.inf:
            raise ValueError(f"The evidence {dict(given or {})} has probability zero.")
        full = np.zeros([len(self.states[name]) for name in names])
        full[tuple(fixed.get(name, slice(None)) for name in names)] = softmax(logs)
        return full

    def marginals(self, *, given: Given = None) -> dict[Hashable, np.ndarray]:
        """Each variable's own probability table."""
        return {name: self.marginal([name], given=given) for name in self.variables}


def _insert_copies(tn: qtn.TensorNetwork, ind: str, summed: bool) -> None:
    """Replace a shared index by a chain of copy tensors of rank at most three."""
    # quimb's hyperinds_resolve leaves an index on two tensors closed, even if visible.
    holders = [tn.tensor_map[tid] for tid in tn.ind_map[ind]]
    if len(holders) == 1 + summed:
        return
    size = tn.ind_size(ind)
    legs = [qtn.rand_uuid() for _ in holders]
    for holder, leg in zip(holders, legs, strict=True):
        holder.reindex_({ind: leg})
    legs += [] if summed else [ind]
    tn.add(COPY_mps_tensors(size, legs, "COPY"))
