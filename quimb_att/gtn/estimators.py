"""scikit-learn classifiers. They are dataclasses, so each setting is listed once."""

from dataclasses import KW_ONLY, dataclass

from . import layouts
from .classifier import GTNClassifier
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

    _build = staticmethod(layouts.mps)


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

    _build = staticmethod(layouts.sbs)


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

    _build = staticmethod(layouts.eps)
