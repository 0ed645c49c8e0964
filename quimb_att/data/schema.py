"""How each column of the data maps to the states of a site."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from . import serial, tables
from .arrays import Matrix, build_array, holding_dtype, plain_array
from .basis import Basis
from .bitstrings import as_rows, is_tally
from .cells import Cells
from .codes import Encoded, Posteriors, piece_rows, spans
from .column import Column
from .column_choice import Specs, check_size, frame_columns, matrix_columns
from .dtypes import Dtype
from .errors import RowError, renumbered, unknown_site
from .frames import Frame, build_frame, check_names
from .holes import WithHole, valued_sites
from .indexed import Indexed, index_codes
from .record import Record
from .shots import Shots
from .text import find_name

_SPIN = Indexed(2, spins=True)
# The columns of an array of more pieces than this are chosen from a sample of its rows.
_SAMPLED_PIECES = 4
# The rows that join that sample, for each column, from a piece with values it lacks.
_NEW_ROWS = 16


@dataclass(frozen=True, repr=False)
class Schema:
    """How each column of the data maps to the states of a site.

    Make one with :meth:`infer` or :meth:`plain`. Printing it shows :meth:`describe`.

    Attributes
    ----------
    sites : tuple
        The columns: positions for an array, and names for a frame.
    columns : tuple of Column
        How each is read.
    form : str, optional
        What samples come in: a frame library, or an array's dtype. None where the
        schema was not made from data.
    dtypes : tuple of Dtype
        The type of each column of a frame.
    ignored : tuple
        The columns of a frame that are not modelled.
    """

    sites: tuple[Hashable, ...]
    columns: tuple[Column, ...]
    form: str | None = None
    dtypes: tuple[Dtype, ...] = ()
    ignored: tuple[Hashable, ...] = ()

    @classmethod
    def infer(
        cls, data: object, *, columns: Specs = None, missing: Any = "sum"
    ) -> Schema:
        """Decide how to read each column of ``data``.

        Parameters
        ----------
        data : array_like or data frame, shape (rows, columns)
            The training data.
        columns : dict or entry, optional
            An entry for each column that should not be guessed, with ``...`` as the
            key for all others, or one entry for every column. An entry is a number
            of states, a list of labels, ``Bins(count)``, ``"categorical"``,
            ``"continuous"``, ``"integer"``, ``"ignore"`` or ``"auto"``.
        missing : {"sum", "value"}, list or dict
            Whether a hole is an unknown value, which is summed out, or a value of its
            own. A list names the columns where it is a value.
        """
        if isinstance(data, Shots):
            if columns is not None or missing != "sum":
                raise ValueError("Shots take neither columns nor missing.")
            width = data.shape[1]
            return cls(tuple(range(width)), (Indexed(data.size),) * width, "int64")
        data = as_rows(data)
        schema = cls._infer(data, columns)
        valued = valued_sites(missing, schema.sites + schema.ignored)
        return schema._with_holes(data, valued) if valued else schema

    def _with_holes(self, data: object, sites: Collection[Hashable]) -> Schema:
        array = plain_array(data)
        pieces = [data] if array is None else (array[r] for r in spans(*array.shape))
        counts, rows = np.zeros(len(self.sites)), 0
        for piece in pieces:
            codes = self.encode(piece).codes
            counts, rows = counts + (codes < 0).sum(0), rows + len(codes)
        columns = tuple(
            WithHole(column, count / rows) if site in sites and count < rows else column
            for site, column, count in zip(
                self.sites, self.columns, counts.tolist(), strict=True
            )
        )
        # An array's samples need room for NaN.
        whole = not self.dtypes and counts.any() and np.dtype(self.form).kind in "biu"
        return replace(self, columns=columns, form="float64" if whole else self.form)

    @classmethod
    def _infer(cls, data: object, columns: Specs) -> Schema:
        if Frame.accepts(data):
            frame = Frame(data)
            read, dtypes = frame_columns(frame, columns)
            ignored = tuple(site for site in frame.sites if site not in read)
            found = tuple(read.values())
            return cls(tuple(read), found, frame.library, tuple(dtypes), ignored)
        array = plain_array(data)
        if array is not None and len(spans(*array.shape)) > _SAMPLED_PIECES:
            return cls._infer_from_sample(array, columns)
        return cls._infer_from_array(data, columns)

    @classmethod
    def _infer_from_array(cls, data: object, columns: Specs) -> Schema:
        matrix = Matrix(data)
        found = tuple(matrix_columns(matrix, columns))
        labels = (c.labels() for c in set(found) if not c.is_quantity)
        dtype = holding_dtype(matrix.values.dtype, labels)
        return cls(tuple(matrix.sites), found, dtype.name)

    @classmethod
    def _infer_from_sample(cls, array: np.ndarray, columns: Specs) -> Schema:
        """Read random rows, and any others that hold a value which those lack."""
        size = _SAMPLED_PIECES * piece_rows(array.shape[1]) // 2
        rows = np.sort(np.random.default_rng(0).choice(len(array), size, replace=False))
        pieces = spans(*array.shape)[::-1]
        while True:
            with renumbered(rows):
                schema = cls._infer_from_array(array[rows], columns)
            while pieces and not len(new := schema._new_rows(array, pieces[-1], rows)):
                pieces.pop()
            if not pieces or len(rows) > 2 * size:
                return schema
            rows = np.union1d(rows, new)

    def _new_rows(
        self, array: np.ndarray, span: slice, known: np.ndarray
    ) -> np.ndarray:
        """Return some rows of ``span``, beyond ``known``, that hold a new value."""
        try:
            unplaced = self.encode(array[span], unseen="missing").codes < 0
        except RowError as error:
            return np.setdiff1d([span.start + error.row], known)
        piece = Matrix(array[span])
        if piece.holes is not None:
            unplaced &= ~piece.holes
        found = [
            np.flatnonzero(unplaced[:, i] & ~piece.cells(i).holes)[:_NEW_ROWS]
            for i in np.flatnonzero(unplaced.any(axis=0)).tolist()
        ]
        return np.setdiff1d(span.start + np.concatenate([known[:0], *found]), known)

    @classmethod
    def plain(cls, sites: Iterable[Hashable], sizes: Iterable[int]) -> Schema:
        """Make the schema in which a value is the physical index.

        Where every site has two states, it also reads data of -1 and +1.
        """
        names = check_names(sites)
        counts = [check_size(*pair) for pair in zip(names, sizes, strict=True)]
        return cls(names, tuple(map(Indexed, counts)))

    @cached_property
    def sizes(self) -> tuple[int, ...]:
        """The number of states of each site."""
        return tuple(column.size for column in self.columns)

    @cached_property
    def smooth(self) -> dict[int, Basis]:
        """By position, the basis of each column whose neighbouring states are alike."""
        found = {i: column.basis for i, column in enumerate(self.columns)}
        return {i: basis for i, basis in found.items() if basis is not None}

    @cached_property
    def bases(self) -> dict[int, np.ndarray]:
        """By position, each smooth column's ``(states, dim)`` isometry.

        Row ``s`` is the vector on the site's index that stands for the state ``s``.
        """
        return {i: basis.table for i, basis in self.smooth.items()}

    @cached_property
    def dims(self) -> tuple[int, ...]:
        """The size of each site's index: its states, or for a smooth column fewer."""
        smooth = self.smooth
        return tuple(
            smooth[i].size if i in smooth else n for i, n in enumerate(self.sizes)
        )

    @cached_property
    def bins(self) -> dict[int, np.ndarray]:
        """By position, each state's entry in a table, where states are finer."""
        found = {i: column.bins for i, column in enumerate(self.columns)}
        return {i: bins for i, bins in found.items() if bins is not None}

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return {site: position for position, site in enumerate(self.sites)}

    @cached_property
    def _size_array(self) -> np.ndarray:
        return np.array(self.sizes, np.int16)

    @cached_property
    def _spins(self) -> bool | None:
        """True if all columns are spins, False if all are indices, or else None."""
        kinds = {c.spins if isinstance(c, Indexed) else None for c in self.columns}
        return kinds.pop() if len(kinds) == 1 else None

    @cached_property
    def _takes_either(self) -> bool:
        """Whether the data may be bits or spins, as for a plain tree of qubits."""
        return self.form is None and set(self.sizes) == {2}

    def settled(self, array: np.ndarray) -> Schema:
        """Decide between bits and spins on all of ``array``, so that pieces agree."""
        if not self._takes_either:
            return self
        pieces = (Matrix(array[rows], self.sites) for rows in spans(*array.shape))
        spins = any(tables.holds_spins(piece) for piece in pieces)
        columns = (_SPIN,) * len(self.columns) if spins else self.columns
        return replace(self, columns=columns, form=array.dtype.name)

    def reading(self, values: Collection[Hashable]) -> Sequence[Column]:
        """The columns to read evidence with, which may be spins where bits would do."""
        spins = self._takes_either and {-1} <= set(values) <= {-1, 1}
        return (_SPIN,) * len(self.columns) if spins else self.columns

    def holds_tally(self, data: Any) -> bool:
        """Whether ``data`` maps bitstrings to counts, and is not one row by name."""
        return is_tally(data) and self._positions.keys().isdisjoint(data)

    def check_signs(self, shots: Shots) -> None:
        """Refuse shots of -1 and +1 where the columns are spins."""
        if self._spins and shots.eigenvalues:
            raise ValueError(
                "This model learned spins, where -1 is state 0, but in shots the "
                "eigenvalue +1 is state 0. Pass the spins as an array, or train on "
                "Shots(spins, 'Z')."
            )

    def unpacked(self, data: Any) -> Any:
        """Return measurements as plain rows, and other data as it is."""
        if isinstance(data, Shots):
            if not data.is_computational:
                raise TypeError(
                    "Only from_data, optimize, log_prob, nll and nll_loss take shots "
                    "in other bases than Z. Leave the data out, or pass Z shots."
                )
            self.check_signs(data)
            return 2 * data.outcomes - 1 if self._spins else data.outcomes
        if type(data) is np.ndarray and data.ndim == 2:
            return data
        if isinstance(data, Mapping) and not self.holds_tally(data):
            return data
        # Unless every state is one digit, strings of digits are the cells of one row.
        digits = self._spins is False and max(self.sizes) <= 10
        strings = isinstance(data, str | list | tuple | np.ndarray)
        return data if strings and not digits else as_rows(data)

    def _open(
        self, data: object, partial: bool = True
    ) -> tuple[tables.Table, Sequence[Column], bool | None]:
        """Return the data, the columns to read it with, and whether they are spins.

        The last is None unless all cells can be read at once, as indices or spins.
        """
        source: tables.Table
        data = self.unpacked(data)
        if (
            partial
            and type(data) is not np.ndarray
            and isinstance(data, Mapping)
            and not hasattr(data, "toarray")
        ):
            source = Record(data, self.sites, self.ignored)
        elif Frame.accepts(data):
            source = Frame(data)
            source.match(self.sites, self.ignored, partial)
        else:
            source = Matrix(data, self.sites)
        columns, spins = self.columns, self._spins
        if self._takes_either and tables.holds_spins(source):
            columns, spins = (_SPIN,) * len(columns), True
        at_once = type(source) is Matrix and source.is_numeric
        return source, columns, spins if at_once else None

    def encode(
        self,
        data: object,
        *,
        unseen: str = "score",
        given: Collection[int] = (),
        partial: bool = False,
        nearest: bool = False,
    ) -> Encoded:
        """Check ``data`` and return its states.

        Parameters
        ----------
        data : array_like or data frame
            Rows, or one row. A frame's columns are matched by name.
        unseen : {"score", "missing"}
            What to do with a value that has no state. ``"score"`` gives a new label
            a low score and refuses an index out of range. ``"missing"`` makes
            either a hole.
        given : collection of int
            The positions of sites that are conditioned on. They add nothing to
            ``log_density``, since it cancels in a conditional.
        partial : bool
            Whether it is a query's: a frame may lack columns or have others, and a
            dictionary is one row.
        nearest : bool
            Whether a new number at a ``given`` site stands for the nearest known one
            even where ``unseen`` is ``"missing"``. Under ``"score"`` it always does.
        """
        if unseen not in ("score", "missing"):
            raise ValueError(f"unseen must be 'score' or 'missing', not {unseen!r}.")
        source, columns, spins = self._open(data, partial)
        if spins is None or isinstance(source, Frame):
            nearest = nearest or unseen == "score"
            return tables.encode(source, columns, unseen, given, nearest)
        values, holes, sizes = source.values, source.holes, self._size_array
        return Encoded(
            index_codes(values, holes, self.sites, sizes, spins, unseen), None
        )

    def cells(self, data: object, partial: bool = False) -> list[Cells]:
        """Return the values of each site in ``data``, matched as by `encode`."""
        source = self._open(data, partial)[0]
        return [source.cells(position) for position in range(len(self.sites))]

    def encode_each(
        self, data: object, unseen: str = "score"
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each cell's state and ``log p(value | state)``, as two tables."""
        codes, log_density = self.encode(data, unseen=unseen, partial=True)
        if log_density is None:
            return codes, np.broadcast_to(0.0, codes.shape)
        source, columns, _ = self._open(data)
        each = (tables.encode_column(source, *at, unseen) for at in enumerate(columns))
        return codes, np.stack([logs for _, logs in each], 1)

    def decode(
        self,
        codes: np.ndarray,
        rng: np.random.Generator,
        given: Mapping[Any, object] | None = None,
    ) -> Any:
        """Return rows in the form of the training data.

        Parameters
        ----------
        codes : ndarray, shape (rows, sites)
            States, with no holes.
        rng : numpy.random.Generator
            Draws each value from inside its state.
        given : dict, optional
            The single values that ``codes`` were drawn under. Its columns hold the
            given value itself, not another from the same state.
        """
        if self._spins is not None and not self.dtypes:
            values = 2 * codes.astype(np.int8) - 1 if self._spins else codes
            return values.astype(self.form or "int64")
        return self.assemble(self.draw(codes, rng), given)

    def draw(self, codes: np.ndarray, rng: np.random.Generator) -> list[Cells]:
        """Return each column's values, drawn from inside these states."""
        return [
            column.draw(states.astype(np.intp), rng)
            for column, states in zip(self.columns, codes.T, strict=True)
        ]

    def holding(
        self, drawn: Sequence[Cells], given: Mapping[Any, object] | None
    ) -> list[Cells]:
        """Return these columns, with each given value in every row of its own."""
        drawn = list(drawn)
        for site, value in (given or {}).items():
            i = self.position(site)
            one = self.columns[i].evidence(site, tables.as_value(site, value))
            drawn[i] = one.taking(np.zeros(len(drawn[i].holes), int))
        return drawn

    def assemble(
        self, drawn: Sequence[Cells], given: Mapping[Any, object] | None = None
    ) -> Any:
        """Return these columns in the form of the training data, as `decode` does."""
        drawn = [cells.written() for cells in self.holding(drawn, given)]
        if self.dtypes:
            typed = zip(drawn, self.dtypes, strict=True)
            return build_frame(dict(zip(self.sites, typed, strict=True)), self.form)
        return build_array(drawn, np.dtype(self.form or "int64"))

    def fill(self, data: object, codes: np.ndarray, rng: np.random.Generator) -> Any:
        """Return a copy of ``data`` with its holes drawn from ``codes``."""
        source, columns, spins = self._open(data)
        if spins is not None and isinstance(source, Matrix):
            if source.holes is None:
                return source.filled([])
            states = codes[source.holes].astype(np.int16)
            values = Cells.full(2 * states - 1 if spins else states, exact=True)
            return source.filled([(source.holes, values)])

        def draw(holed: dict[int, Cells]) -> dict[int, Cells]:
            return {
                i: columns[i].draw(codes[cells.holes, i].astype(np.intp), rng)
                for i, cells in holed.items()
            }

        return tables.fill(source, columns, self.dtypes, draw)

    def fill_expected(
        self, data: object, pieces: Iterable[Posteriors], method: str
    ) -> Any:
        """Return a copy of ``data`` with each hole at its posterior's mode or mean.

        Parameters
        ----------
        data : array_like or data frame
            Rows with holes.
        pieces : iterable of Posteriors
            For all its rows in turn.
        method : {"mode", "mean"}
            ``"mode"`` takes the most probable label, or a quantity's median.
            ``"mean"`` takes the mean wherever the values are numbers or times.
        """
        if method not in ("mode", "mean"):
            raise ValueError(f"method must be 'mode' or 'mean', not {method!r}.")
        source, columns, _ = self._open(data)

        def expect(holed: dict[int, Cells]) -> dict[int, Cells]:
            found: dict[int, list[Cells]] = {i: [] for i in holed}
            for rows, codes, posteriors in pieces:
                for i, cells in holed.items():
                    # A new label has no code either, but is no hole.
                    posterior = posteriors[i][cells.holes[rows][codes[:, i] < 0]]
                    typed = (
                        i in source.absent
                        and self.dtypes
                        and "Int" in self.dtypes[i].name
                    )
                    integer = bool(typed) or cells.values.dtype.kind != "f"
                    found[i].append(columns[i].expect(posterior, method, integer))
            return {i: Cells.joined(parts) for i, parts in found.items()}

        return tables.fill(source, columns, self.dtypes, expect)

    def position(self, site: Hashable) -> int:
        """Return the position of ``site``, or raise ValueError naming the nearest."""
        try:
            return self._positions[site]
        except KeyError, TypeError:
            if find_name(site, self.ignored) >= 0:
                raise ValueError(
                    f"The column {site!r} is ignored, so the model knows nothing of it."
                ) from None
            if (position := find_name(site, self.sites)) < 0:
                raise unknown_site(site, self.sites) from None
        return position

    def labels(self, site: Hashable) -> tuple[Any, ...]:
        """Name the entries of a site's axis in a probability table.

        They are the column's values, or an :class:`Interval` for each bin.
        """
        return self.columns[self.position(site)].labels()

    def expand(self, position: int, table: np.ndarray, axis: int) -> np.ndarray:
        """Turn a table's axis over states, or ``bins``, into one over ``labels``."""
        return self.columns[position].expand(table, axis)

    def describe(self) -> str:
        """Return a table of how each column was read."""
        rows = [("column", "read as", "states", "values")]
        for site, column in zip(self.sites, self.columns, strict=True):
            kind, summary = column.describe()
            rows.append((str(site), kind, str(column.size), summary))
        rows += [(str(site), "ignore", "", "") for site in self.ignored]
        a, b = (max(len(row[i]) for row in rows) for i in (0, 1))
        lines = (f"{r[0]:<{a}}  {r[1]:<{b}}  {r[2]:>6}  {r[3]}".rstrip() for r in rows)
        return "\n".join(lines)

    def __repr__(self) -> str:
        lines = self.describe().splitlines()
        if len(lines) > 40:
            lines[30:] = [f"... and {len(lines) - 30} more: see describe()"]
        return "\n".join(lines)

    def to_json(self) -> dict[str, Any]:
        """Return the schema as data that ``json.dumps`` takes."""
        return {name: serial.dump(getattr(self, name)) for name in serial.FIELDS}

    @classmethod
    def from_json(cls, data: Any) -> Schema:
        """Rebuild a schema from :meth:`to_json`, or raise ValueError."""
        return cls(**serial.load_fields(data))
