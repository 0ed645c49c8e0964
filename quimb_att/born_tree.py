"""The tree that users hold: thin methods over free functions."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import quimb.tensor as qtn
from numpy.typing import ArrayLike, DTypeLike

from . import drawing
from .backends import Array, hosted
from .data import Reader, Schema, Shots
from .data.codes import spans
from .drawing.order import related_order
from .inference.forest import Forest
from .inference.information import bond_entropies, edge_information
from .inference.snapshot import check_site_sizes, rooted_form
from .interop import chain_methods, export
from .interop.circuit import tree_to_circuit, tree_to_qiskit
from .interop.convert import tree_from_tn
from .interop.mps import tree_to_mps
from .interop.pytree import register_with_jax
from .interop.vector import TreeVector
from .io import Packed, Saved
from .io.trees import pack_tree, unpack_tree
from .kernels import serial_blas
from .limits import Seed, check_bond, check_count
from .queries import Queries
from .search import sweeps
from .training.driver import train
from .training.history import Record
from .training.options import TrainingOptions
from .training.rows import Rows
from .training.sites import Sites
from .training.starts.product import is_clustered, starting_states
from .training.stream import Stream, read_rows
from .training.support import split_support
from .tree.network import (
    NotATreeError,
    build_network,
    check_dtype,
    read_layout,
    read_state,
)
from .tree.random import random_state
from .tree.rooted import Rooted
from .tree.structures import Structure, fixed_topology

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PICTURE_SAMPLES = 1024


class BornTree(Saved, Queries, TreeVector):
    """A Born machine on a tree of rank-3 tensors: ``p(x) = |psi(x)|**2 / Z``.

    It is a quimb ``TensorNetworkGenVector``. Build one with :meth:`from_data`,
    :meth:`rand` or :meth:`from_tn`.
    """

    _EXTRA_PROPS = (
        *TreeVector._EXTRA_PROPS,
        "_schema",
        "_history",
        "_bond_limit",
        "_clustered",
    )
    _schema: Schema | None = None
    _history: tuple[Record, ...] = ()
    _bond_limit: int | None = None
    _clustered = False

    @classmethod
    def _adopt(
        cls,
        tn: qtn.TensorNetworkGenVector,
        schema: Schema | None = None,
        history: Iterable[Record] = (),
        bond_limit: int | None = None,
    ) -> Self:
        register_with_jax(cls)
        tn.__class__ = cls
        tn._schema, tn._history, tn._bond_limit = schema, tuple(history), bond_limit
        return tn

    @classmethod
    def from_data(
        cls,
        data: Any,
        *,
        structure: Structure = "mutual_info",
        max_bond: int | None = None,
        dtype: DTypeLike | None = None,
        columns: Any = None,
        missing: Any = "sum",
        weights: ArrayLike | None = None,
        counts: ArrayLike | None = None,
        seed: Seed = None,
    ) -> Self:
        """A starting tree for these columns: the product of their marginals.

        Parameters
        ----------
        data : array_like or data frame
        structure : {"mutual_info", "random", "chain", "balanced"} or nested tuples
            Cluster the columns by the information that they share, or use a fixed
            shape, your own nested sites, or :func:`image_structure`.
        max_bond : int, optional
            The cap that ``optimize`` keeps to by default.
        dtype : {"float32", "float64", "complex64", "complex128"}, optional
            By default complex128, or float64 where phases cannot help.
        columns : dict, optional
            How to read some columns: see :meth:`Schema.infer`.
        missing : {"sum", "value"}, list or dict
            By default a hole is an unknown value, and is summed out. As a value, in all
            columns or in the listed ones, it is sampled and can be given as None.
        weights, counts : array_like, optional
            As in :class:`TrainingOptions`. They are not kept: give them to
            ``optimize`` too.
        seed : int or numpy.random.Generator, optional
        """
        options = structure, max_bond, dtype, columns, missing, weights, counts, seed
        return next(cls._starts(data, *options))[0]

    @classmethod
    def _starts(
        cls,
        data: Any,
        structure: Structure = "mutual_info",
        max_bond: int | None = None,
        dtype: DTypeLike | None = None,
        columns: Any = None,
        missing: Any = "sum",
        weights: ArrayLike | None = None,
        counts: ArrayLike | None = None,
        seed: Seed = None,
    ) -> Iterator[tuple[Self, Rows | Stream]]:
        """The starting tree, then others for a mixture, each with the rows read."""
        limit = None if max_bond is None else check_bond("max_bond", max_bond)
        dtype = None if dtype is None else check_dtype(dtype)
        data = list(data) if isinstance(data, Iterator) else data
        schema = Schema.infer(data, columns=columns, missing=missing)
        rows, _ = read_rows(schema, data, weights, counts)
        rng = np.random.default_rng(seed)
        for state in starting_states(
            rows, Sites.of(schema, data), schema.sites, structure, limit, dtype, rng
        ):
            tn = cls._adopt(build_network(state, schema.sites), schema, (), limit)
            tn._clustered = is_clustered(structure)
            yield tn, rows

    @classmethod
    def rand(
        cls,
        n: int,
        bond_dim: int,
        *,
        phys_dim: int | Sequence[int] = 2,
        structure: Structure = "random",
        dtype: DTypeLike = "float64",
        seed: Seed = None,
    ) -> Self:
        """A normalised random tree on the sites ``0 .. n - 1``.

        ``phys_dim`` is one number of states, or one for each site. ``structure``
        is as in :meth:`from_data`.
        """
        n, bond_dim = check_count("n", n), check_bond("bond_dim", bond_dim)
        sizes = list(phys_dim) if isinstance(phys_dim, Iterable) else [phys_dim] * n
        if len(sizes) != n:
            raise ValueError(f"phys_dim has {len(sizes)} entries for {n} sites.")
        schema = Schema.plain(range(n), sizes)
        rng = np.random.default_rng(seed)
        topology = fixed_topology(structure, range(n), rng)
        state = random_state(topology, schema.sizes, bond_dim, check_dtype(dtype), rng)
        return cls._adopt(build_network(state, range(n)), schema)

    @classmethod
    def from_tn(cls, tn: qtn.TensorNetwork, *, like: BornTree | None = None) -> Self:
        """The same vector as any loop-free quimb network, an MPS included.

        It reads data as ``like`` does, or else as ``tn`` did, if that is known.
        """
        tree, source = cls._adopt(tree_from_tn(tn)), tn if like is None else like
        schema, plain = getattr(source, "_schema", None), tree.schema
        if schema and (schema.sites, schema.dims) == (plain.sites, plain.sizes):
            tree._schema, tree._bond_limit = (
                schema,
                getattr(source, "_bond_limit", None),
            )
        elif like is not None and like.schema != plain:
            raise ValueError("tn and like differ in their sites or numbers of states.")
        return tree

    @property
    def schema(self) -> Schema:
        """How each column of the data maps to the states of a site."""
        if self._schema is None:
            return Schema.plain(self.sites, map(self.ind_size, self.site_inds))
        return self._schema

    @property
    def history(self) -> tuple[Record, ...]:
        """Every sweep that trained it."""
        return self._history

    @history.setter
    def history(self, records: Iterable[Record]) -> None:
        self._history = tuple(records)

    @property
    def bond_limit(self) -> int | None:
        """The ``max_bond`` that ``optimize`` keeps to by default."""
        return self._bond_limit

    @property
    def clustered(self) -> bool:
        """Whether its starting structure was clustered from data."""
        return self._clustered

    def _rooted(self) -> Rooted:
        return rooted_form(self)

    def _forest(self) -> Forest:
        return Forest([self._rooted()], np.ones(1), self.schema.sizes)

    def _any_array(self) -> Array:
        return next(iter(self.tensor_map.values())).data

    def _train(self, data: Any, options: TrainingOptions) -> bool:
        return train(self, [self], data, options)

    def optimize(self, data: Any, **options: Any) -> Self:
        """Learn the tensors and the structure from data, in place.

        A second call continues from the first. Ctrl-C ends it early, and keeps
        its progress.

        Parameters
        ----------
        data : array_like or data frame
            Cells may be missing.
        **options
            ``valid``, ``max_time``, ``score``, ``frozen``, ``seed`` and the others of
            :class:`TrainingOptions`.

        Returns
        -------
        BornTree
            This tree.
        """
        self._train(data, TrainingOptions.read(options))
        return self

    def bond_mutual_information(
        self,
        data: Any = None,
        *,
        n_samples: int = 10_000,
        return_error: bool = False,
        include_sites: bool = False,
        seed: Seed = None,
    ) -> Any:
        """The mutual information across each bond, in nats.

        Parameters
        ----------
        data : array_like or data frame, optional
            The rows to average over, with missing cells drawn from the model. By
            default ``n_samples`` of the model's own.
        n_samples : int
        return_error : bool
            Also return each mean's standard error.
        include_sites : bool
            Also give each site's index its information with all other sites.
        seed : int or numpy.random.Generator, optional

        Returns
        -------
        dict, or a pair of them
            Bond name to value.
        """
        forest, rng = self._forest(), np.random.default_rng(seed)
        if data is None:
            pieces: Iterable[np.ndarray] = (
                forest.sample(rows.stop - rows.start, {}, rng)
                for rows in spans(check_count("n_samples", n_samples), self.nsites)
            )
        else:
            pieces = self._completed(data, rng)
        mean, error = self._information(pieces, include_sites)
        return (mean, error) if return_error else mean

    def _completed(self, data: Any, rng: np.random.Generator) -> Iterable[np.ndarray]:
        forest, schema = self._forest(), self.schema
        reader = Reader(schema, schema.unpacked(data), partial=True)
        return (forest.complete(piece.codes, rng) for _, piece in reader)

    def _information(
        self, pieces: Iterable[np.ndarray], include_sites: bool
    ) -> list[dict[str, float]]:
        """Each edge's mean on these complete rows, and its standard error."""
        with serial_blas():
            moments = edge_information(self._rooted(), pieces)
        first, inds = 0 if include_sites else self.nsites, read_layout(self).inds
        return [
            dict(zip(inds[first:], m[first:].tolist(), strict=False)) for m in moments
        ]

    def bond_support(
        self,
        data: Any,
        *,
        weights: ArrayLike | None = None,
        counts: ArrayLike | None = None,
        seed: Seed = None,
    ) -> dict[str, float]:
        """How far the data support each inner bond's split, from 0 to 1.

        That is the share of resamples of the rows in which the bond's way to pair its
        four branches beats the other two. Trust a split from 0.95 up.

        Parameters
        ----------
        data : array_like or data frame
            The training rows will do. Cells may be missing.
        weights, counts : array_like, optional
            As in :class:`TrainingOptions`.
        seed : int or numpy.random.Generator, optional

        Returns
        -------
        dict
            Bond name to value.
        """
        state, schema = read_state(self, hosted), self.schema
        check_site_sizes(schema, state.size)
        data = schema.unpacked(data) if isinstance(data, Shots) else data
        rows, _ = read_rows(schema, data, weights, counts)
        with serial_blas():
            found = split_support(
                state, rows, Sites.of(schema), np.random.default_rng(seed)
            )
        inds = read_layout(self).inds
        return {inds[edge]: value for edge, value in found.items()}

    def entanglement_entropy(self) -> dict[str, float]:
        """Each bond's von Neumann entropy in nats, which bounds its BMI."""
        inds = read_layout(self).inds
        return {
            inds[edge]: value for edge, value in bond_entropies(self._rooted()).items()
        }

    bipartitions = export.bipartitions
    to_networkx = export.to_networkx
    to_newick = export.to_newick
    to_mps = tree_to_mps
    to_circuit = tree_to_circuit
    to_qiskit = tree_to_qiskit
    amplitude = chain_methods.amplitude
    schmidt_values = chain_methods.schmidt_values
    entropy = chain_methods.entropy
    measure = chain_methods.measure
    measure_ = functools.partialmethod(measure, inplace=True)
    gate_with_mpo = chain_methods.gate_with_mpo
    gate_with_mpo_ = functools.partialmethod(gate_with_mpo, inplace=True)
    sweep = sweeps.sweep
    sweep_ = functools.partialmethod(sweep, inplace=True)
    disentangle = sweeps.disentangle
    disentangle_ = functools.partialmethod(disentangle, inplace=True)

    def draw(self, color: Any = None, *, data: Any = None, **options: Any) -> Any:
        """Draw the tree, with its bonds coloured by their mutual information.

        Parameters
        ----------
        color : str or sequence of str, optional
            Tags whose tensors to colour, as in quimb.
        data : array_like or data frame, optional
            The rows to measure on. By default the model's own samples. With them, a
            bond that they do not support is dashed, unless ``support=None``.
        **options
            ``groups``, ``labels``, ``support``, ``order``, ``cmap``, ``ax`` and all of
            quimb's. See :func:`quimb_att.drawing.draw_tree`.
        """
        values, rng = None, np.random.default_rng(0)
        with contextlib.suppress(NotATreeError):
            codes = self._forest().sample(_PICTURE_SAMPLES, {}, rng)
            if "order" not in options:
                leaves = related_order(read_layout(self).topology, codes)
                options["order"] = [self.sites[i] for i in leaves if i < self.nsites]
            if options.get("get") is None:
                pieces = [codes] if data is None else self._completed(data, rng)
                values = self._information(pieces, include_sites=True)[0]
                if data is not None and "support" not in options:
                    options["support"] = self.bond_support(data, seed=0)
        return drawing.draw_tree(self, values, color, **options)

    def draw_history(self, ax: Axes | None = None, **options: Any) -> Any:
        """Draw the learning curve, against ``x="sweep"`` or ``x="seconds"``."""
        return drawing.draw_history(self.history, ax, **options)

    def draw_ranking(self, shape: Sequence[int], ax: Axes | None = None) -> Any:
        """Draw the sites' ranks by distance from the centre, as an image."""
        return drawing.draw_ranking(self, shape, ax)

    def _pack(self, with_schema: bool = True) -> Packed:
        header, arrays = pack_tree(self)
        header["schema"] = (
            self._schema.to_json() if self._schema and with_schema else None
        )
        header["history"] = [record._asdict() for record in self.history]
        header["bond_limit"], header["clustered"] = self.bond_limit, self._clustered
        return header, arrays

    @classmethod
    def _unpack(cls, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        tn = unpack_tree(header, arrays)
        schema = (
            None if header["schema"] is None else Schema.from_json(header["schema"])
        )
        history = [Record(**record) for record in header["history"]]
        tree = cls._adopt(tn, schema, history, header["bond_limit"])
        tree._clustered = header.get("clustered", False)
        return tree
