"""Two tables' columns side by side, as small bar charts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .canvas import PLAIN_TEXT

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_ACROSS, _LONGEST_NAME = 4, 14


class Shares(NamedTuple):
    """The share of the rows in each group of one column's values."""

    names: list[str]
    real: np.ndarray
    synthetic: np.ndarray


def draw_shares(panels: Sequence[tuple[str, Shares]], title: str) -> Figure:
    """A new pyplot figure, with one chart for each title and its shares."""
    import matplotlib.pyplot as plt

    across = min(_ACROSS, len(panels))
    down = math.ceil(len(panels) / across)
    size = max(6, 2.6 * across), 2.2 * down + 0.6
    figure = plt.figure(figsize=size, layout="constrained")
    for place, (name, shares) in enumerate(panels, 1):
        ax, x = figure.add_subplot(down, across, place), np.arange(len(shares.names))
        ax.bar(x - 0.2, shares.real, 0.4, color="#0072b2", label="held out")
        ax.bar(x + 0.2, shares.synthetic, 0.4, color="#e69f00", label="synthetic")
        ticks = [text[:_LONGEST_NAME] for text in shares.names]
        ax.set_xticks(x, ticks, rotation=60, ha="right", **PLAIN_TEXT)
        ax.set_title(name, fontsize="medium", **PLAIN_TEXT)
        ax.tick_params(labelsize="x-small")
        ax.spines[["top", "right"]].set_visible(False)
    figure.suptitle(title, **PLAIN_TEXT)
    figure.legend(handles=ax.containers, loc="outside lower center", ncols=2)
    return figure
