"""The sites of a drawn tree: their dots, groups and names."""

from __future__ import annotations

import math
import numbers
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.cells import is_missing
from .canvas import PLAIN_TEXT, add_colour_bar

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.typing import ColorType

PerSite = Mapping[Any, Hashable] | Collection[Hashable]
"""A value for some sites by name, or for every site in order."""

MAX_LEGEND_ENTRIES = 20
SMALLEST_FONT, LARGEST_FONT = 5.0, 10.0
_UNGROUPED = "#777777"


def per_site(values: Any, sites: Sequence[Hashable], name: str) -> list[Hashable]:
    """One value a site, from a mapping or a sequence; None where there is none."""
    keys = set(values.keys()) if hasattr(values, "keys") else None
    # Only a series that names no site at all is read by position.
    if keys is not None and (isinstance(values, Mapping) or keys & set(sites)):
        if unknown := sorted(keys - set(sites), key=str):
            raise ValueError(
                f"{name} has keys that are not sites: {unknown[:5]}. Drop them, or "
                "pass a list with one value a site."
            )
        values = [values.get(site) for site in sites]
    elif isinstance(values, str) or len(values) != len(sites):
        raise ValueError(
            f"{name} must map sites to values, or hold one for each of the "
            f"{len(sites)} sites."
        )
    return [None if is_missing(value) else value for value in values]


def draw_dots(
    ax: Axes, points: np.ndarray, groups: list[Any], size: float, legend: bool
) -> None:
    """A dot ``size`` points wide on each site, coloured by group, with a key."""
    import matplotlib as mpl
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize

    names = list(dict.fromkeys(group for group in groups if group is not None))
    numeric = all(isinstance(name, numbers.Real) for name in names)
    names.sort(key=None if numeric else str)
    scale = None
    if len(names) <= MAX_LEGEND_ENTRIES:
        # The strong half of this palette comes first.
        order = np.r_[0:20:2, 1:20:2]
        palette = mpl.colormaps["tab20"](order[: len(names)])
    elif numeric:
        scale = ScalarMappable(Normalize(names[0], names[-1]), "turbo")
        palette = scale.to_rgba(np.array(names, dtype=float))
    else:
        palette = mpl.colormaps["turbo"](np.linspace(0, 1, len(names)))
    colours = dict(zip(names, map(tuple, palette), strict=True))
    ax.scatter(
        points[:, 0],
        points[:, 1],
        s=size**2,
        c=[mpl.colors.to_rgba(colours.get(group, _UNGROUPED)) for group in groups],
        linewidths=0,
        zorder=3,
        gid="sites",
    )
    if legend and scale is not None:
        add_colour_bar(ax, scale, "group", location="bottom", shrink=0.5)
    elif legend and names:
        _add_legend(ax, colours)


def _add_legend(ax: Axes, colours: Mapping[Hashable, ColorType]) -> None:
    from matplotlib.lines import Line2D

    longest = max(len(str(name)) for name in colours)
    inches = ax.bbox.width / ax.figure.dpi
    tags_legend = ax.get_legend()
    legend = ax.legend(
        [Line2D([], [], marker="o", ls="", color=c) for c in colours.values()],
        ["-"] * len(colours),
        loc="upper center",
        bbox_to_anchor=(0.5, 0.0),
        ncols=max(1, min(len(colours), int(inches / (0.5 + 0.07 * longest)))),
        frameon=False,
        fontsize="small",
        handletextpad=0.1,
        columnspacing=1.0,
    )
    # Set late, since matplotlib drops a label that starts with an underscore.
    for text, name in zip(legend.get_texts(), colours, strict=True):
        text.set(text=str(name), **PLAIN_TEXT)
    if tags_legend is not None:
        ax.add_artist(tags_legend)


def label_room(names: Sequence[Hashable], font_size: float) -> float:
    """About how many points the longest name takes."""
    lengths = (len(str(name)) for name in names if name is not None)
    return 0.62 * font_size * max(lengths, default=0)


def draw_names(
    ax: Axes,
    segments: np.ndarray,
    names: Sequence[Hashable],
    gap: float,
    **text_options: Any,
) -> None:
    """Write each name ``gap`` points beyond the end of its segment, along it."""
    from matplotlib.transforms import offset_copy

    figure: Any = ax.figure
    # A few short names stay upright, where a 6 cannot be taken for a 9.
    upright = len(names) <= 40 and all(n is None or len(str(n)) <= 2 for n in names)
    gap += 0.7 * text_options["size"] * upright
    for (start, end), name in zip(segments, names, strict=True):
        if name is None:
            continue
        angle = math.atan2(end[1] - start[1], end[0] - start[0])
        x, y = gap * math.cos(angle), gap * math.sin(angle)
        ax.text(
            end[0],
            end[1],
            str(name),
            transform=offset_copy(ax.transData, figure, x, y, units="points"),
            rotation=0 if upright else math.degrees(angle) + 180 * (x < 0),
            rotation_mode="anchor",
            ha="center" if upright else "right" if x < 0 else "left",
            va="center",
            # The axes' limits leave room already, and measuring text is slow.
            in_layout=False,
            **PLAIN_TEXT,
            **text_options,
        )
