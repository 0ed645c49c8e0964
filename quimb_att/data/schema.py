"""How each column of the data maps to the states of a site."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .arrays import as_matrix, is_spins, to_codes
from .codes import Encoded


@dataclass(frozen=True)
class Schema:
    """How each column of the data maps to the states of a site."""

    sites: tuple[Hashable, ...]
    sizes: tuple[int, ...]
    spins: bool = False
    dtype: str | None = None

    @classmethod
    def infer(cls, data: Any, *, columns: Any = None) -> "Schema":
        """Read the columns of ``data``."""
        values, holes = as_matrix(data)
        spins = is_spins(values, holes)
        top = (values if holes is None else np.where(holes, 0, values)).max(axis=0)
        sizes = [max(2, int(t) + 1) for t in top]
        for site, size in (columns or {}).items():
            sizes[site] = size
        schema = cls(tuple(range(len(sizes))), tuple(sizes), spins, values.dtype.name)
        schema.encode(data)
        return schema

    @classmethod
    def plain(cls, sites: Iterable[Hashable], sizes: Iterable[int]) -> "Schema":
        """Make the schema in which a value is the physical index."""
        return cls(tuple(sites), tuple(map(int, sizes)))

    def _reads_spins(self, values: np.ndarray, holes: Any) -> bool:
        either = self.dtype is None and set(self.sizes) == {2}
        return self.spins or (either and is_spins(values, holes))

    def encode(self, data: Any, *, unseen: str = "score") -> Encoded:
        """Check ``data`` and return its states."""
        values, holes = as_matrix(data, len(self.sites))
        spins = self._reads_spins(values, holes)
        return Encoded(to_codes(values, holes, np.array(self.sizes), spins), None)

    def decode(self, codes: np.ndarray, rng: np.random.Generator) -> Any:
        """Return rows in the form of the training data."""
        return (2 * codes - 1 if self.spins else codes).astype(self.dtype or "int64")

    def fill(self, data: Any, codes: np.ndarray, rng: np.random.Generator) -> Any:
        """Return a copy of ``data`` with its holes filled from ``codes``."""
        values, holes = as_matrix(data, len(self.sites))
        filled = values.copy()
        if holes is not None:
            drawn = 2 * codes - 1 if self._reads_spins(values, holes) else codes
            filled[holes] = drawn[holes]
        return filled.reshape(np.shape(data))

    def position(self, site: Hashable) -> int:
        """Return the position of ``site``."""
        if site not in self.sites:
            raise ValueError(f"Unknown site {site!r}.")
        return self.sites.index(site)

    def labels(self, site: Hashable) -> tuple[Any, ...]:
        """Name the entries of a site's axis in a probability table."""
        return (-1, 1) if self.spins else tuple(range(self.sizes[self.position(site)]))

    def encode_given(self, given: Mapping[Any, Any]) -> dict[int, int]:
        """Return evidence as a mapping from position to state."""
        for site, value in given.items():
            if value not in self.labels(site):
                raise ValueError(f"Unknown value {value!r} for site {site!r}.")
        return {self.position(s): self.labels(s).index(v) for s, v in given.items()}

    def expand(self, position: int, table: np.ndarray, axis: int) -> np.ndarray:
        """Turn a table's axis over states into one over ``labels``."""
        return table

    def to_json(self) -> dict[str, Any]:
        """Return the schema as plain data."""
        return {
            "sites": list(self.sites),
            "sizes": list(self.sizes),
            "spins": self.spins,
            "dtype": self.dtype,
        }

    @classmethod
    def from_json(cls, d: dict[str, Any]) -> "Schema":
        """Rebuild a schema from ``to_json``."""
        return cls(tuple(d["sites"]), tuple(d["sizes"]), d["spins"], d["dtype"])
