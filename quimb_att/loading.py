"""Open a saved model of any kind."""

from __future__ import annotations

from typing import Any

from .archive import PathLike, read_archive
from .born_tree import BornTree
from .mixture import BornMixture


def load(path: PathLike) -> Any:
    """Read the model that ``save`` wrote to ``path``, on NumPy.

    Nothing in the file is executed.

    Raises
    ------
    ValueError
        If the file is truncated, corrupt, foreign or of a newer format.
    """
    kind, header, arrays = read_archive(path)
    try:
        if kind.startswith("gtn."):
            from .gtn.loading import unpack

            return unpack(kind, header, arrays)
        if kind == "tree":
            return BornTree._unpack(header, arrays)
        if kind == "mixture":
            return BornMixture._unpack(header, arrays)
    except (KeyError, TypeError) as error:
        raise ValueError(f"{str(path)!r} is not a valid model: {error!r}.") from error
    raise ValueError(f"{str(path)!r} holds a model of the unknown kind {kind!r}.")
