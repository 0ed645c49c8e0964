"""Files: the archive, what goes into one, and the registry of saved kinds."""

from .archive import PathLike
from .registry import Packed, Saved, load

__all__ = ["Packed", "PathLike", "Saved", "load"]
