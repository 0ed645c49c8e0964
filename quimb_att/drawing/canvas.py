"""What all pictures share: a figure, plain text and a colour bar."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.cm import ScalarMappable
    from matplotlib.colorbar import Colorbar

# Users' names are text, whatever dollar signs or backslashes they hold.
PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


def new_axes(figsize: tuple[float, float]) -> Axes:
    """A new pyplot figure with one set of axes."""
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=figsize, layout="constrained")[1]


def add_colour_bar(
    ax: Axes, colours: ScalarMappable, label: str, **options: Any
) -> Colorbar:
    """A slim colour bar that takes its room from ``ax``."""
    options = {"fraction": 0.04, "pad": 0.02, "aspect": 25, **options}
    bar = ax.figure.colorbar(colours, ax=ax, label=label, **options)
    bar.ax.spines[:].set_linewidth(0.4)
    bar.ax.tick_params(labelsize="small", width=0.4)
    return bar


def show(ax: Axes) -> None:
    """Show and close a figure as quimb does, or leave it open with no screen."""
    import matplotlib.pyplot as plt

    file_backends = ("agg", "cairo", "pdf", "pgf", "ps", "svg", "template")
    if plt.get_backend().lower() not in file_backends:
        figure: Any = ax.figure
        plt.show()
        plt.close(figure)
