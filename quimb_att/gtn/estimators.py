"""scikit-learn classifiers. They are dataclasses, so each setting is listed once."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any

from . import layouts
from .classifier import GTNClassifier
from .model import GTN
from .paths import Routes


@dataclass(eq=False, repr=False)
class MPSClassifier(GTNClassifier):
    """A matrix product state, which snakes through an image.

    `GTNClassifier` describes the inputs, attributes and other parameters.

    Parameters
    ----------
    bond_dim : int
    share : {None, "sites"}
        ``"sites"`` repeats one tensor along each half of the chain.
    """

    bond_dim: int = 10
    _: KW_ONLY
    share: str | None = None

    def _build(self, **options: Any) -> GTN:
        return layouts.mps(bond_dim=self.bond_dim, share=self.share, **options)


@dataclass(eq=False, repr=False)
class SBSClassifier(GTNClassifier):
    """A string-bond state: the product of several strings over the same inputs.

    `GTNClassifier` describes the inputs, attributes and other parameters.

    Parameters
    ----------
    bond_dim : int
    strings : {"snakes", "rows_columns"}, int or lists of sites
        Four snakes, every row and column, this many snakes, or your own.
    share : {None, "sites", "strings", "all"}
        Which tensors have the same weights. See `Strings`.
    """

    bond_dim: int = 10
    _: KW_ONLY
    strings: Routes = "snakes"
    share: str | None = None

    def _build(self, **options: Any) -> GTN:
        options |= {"strings": self.strings, "share": self.share}
        return layouts.sbs(bond_dim=self.bond_dim, **options)


@dataclass(eq=False, repr=False)
class EPSClassifier(GTNClassifier):
    """An entangled plaquette state on overlapping 2 x 2 squares.

    `GTNClassifier` describes the inputs, attributes and other parameters.

    Parameters
    ----------
    bond_dim : int
        That of the strings.
    strings : {"snakes", "chain", "rows_columns"}, int, lists of sites, or None
        The strings that read the plaquettes. None puts a linear layer there.
    out_dim : int
        The outputs of each plaquette.
    shared : bool
        Whether all plaquettes have the same weights.
    """

    bond_dim: int = 10
    _: KW_ONLY
    strings: Routes | None = "snakes"
    out_dim: int = 4
    shared: bool = True

    def _build(self, **options: Any) -> GTN:
        options |= {
            "strings": self.strings,
            "out_dim": self.out_dim,
            "shared": self.shared,
        }
        return layouts.eps(bond_dim=self.bond_dim, **options)
