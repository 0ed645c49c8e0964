"""The learning curve, and the ranking of sites as an image."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import quimb.tensor as qtn

from ..interop.export import centre_distances
from .canvas import PLAIN_TEXT, add_colour_bar, new_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ..training.history import Record

_TRAIN, _VALID, _GREY = "#0072b2", "#d55e00", "#888888"


def draw_history(
    history: Iterable[Record], ax: Axes | None = None, *, x: str = "sweep"
) -> Axes:
    """Draw the learning curve, with rewirings as bars and stages marked.

    Parameters
    ----------
    history : iterable of records
        With the attributes ``sweep``, ``stage``, ``train_nll``, ``valid_nll``
        (or None), ``rewirings`` and ``seconds``, as in ``optimizer.history``.
    ax : matplotlib.axes.Axes, optional
        By default a new figure, which is left open.
    x : {"sweep", "seconds"}
        The horizontal axis.

    Returns
    -------
    matplotlib.axes.Axes
    """
    from matplotlib.ticker import MaxNLocator

    records = list(history)
    if not records:
        raise ValueError("The history is empty: run at least one sweep first.")
    if x not in ("sweep", "seconds"):
        raise ValueError(f"x must be 'sweep' or 'seconds', not {x!r}.")
    ax = ax or new_axes((6.0, 3.8))

    def column(name: str) -> np.ndarray:
        values = np.array([getattr(record, name) for record in records], dtype=float)
        return np.where(np.isfinite(values), values, np.nan)

    steps, valid = column(x), column("valid_nll")
    style: dict[str, Any] = {"marker": "o" if len(records) <= 60 else "", "ms": 3}
    ax.plot(steps, column("train_nll"), color=_TRAIN, label="training", **style)
    known = ~np.isnan(valid)
    if known.any():
        ax.plot(steps[known], valid[known], color=_VALID, label="validation", **style)
        best = np.nanargmin(valid)
        label = f"best: {valid[best]:.5g}"
        ax.plot(steps[best], valid[best], "*", color=_VALID, ms=11, label=label)
    handles: list[Any] = ax.get_legend_handles_labels()[0]

    rewirings = np.nan_to_num(column("rewirings"))
    if rewirings.any():
        bars = ax.twinx()
        width = 0.7 * (np.median(np.diff(steps)) if len(steps) > 1 else 1)
        handles.append(
            bars.bar(steps, rewirings, width, color=_GREY, alpha=0.3, label="rewirings")
        )
        bars.set_ylabel("rewirings")
        bars.set_ylim(0, 2.5 * rewirings.max())
        bars.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        # The curves belong in front of the bars.
        ax.set_zorder(bars.get_zorder() + 1)
        ax.patch.set_visible(False)

    _mark_stages(ax, steps, [record.stage for record in records])
    ax.set(xlabel=x, ylabel="negative log-likelihood (nats)")
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=x == "sweep"))
    ax.legend(handles=handles, frameon=False, loc="upper right")
    return ax


def _mark_stages(ax: Axes, steps: np.ndarray, stages: Sequence[str]) -> None:
    runs = [
        list(run) for _, run in itertools.groupby(range(len(steps)), stages.__getitem__)
    ]
    if len(runs) < 2:
        return
    for run in runs:
        first, last = steps[run[0]], steps[run[-1]]
        if run[0]:
            ax.axvline((steps[run[0] - 1] + first) / 2, color=_GREY, lw=0.7, ls=":")
        name = f"stage: {stages[run[0]]}"
        # A name wider than its stage would run into the next.
        if last - first >= 0.012 * len(name) * np.ptp(steps):
            ax.text(
                (first + last) / 2,
                1.01,
                name,
                transform=ax.get_xaxis_transform(),
                ha="center",
                va="bottom",
                size="small",
                **PLAIN_TEXT,
            )


def draw_ranking(
    tn: qtn.TensorNetworkGenVector, shape: Sequence[int], ax: Axes | None = None
) -> Axes:
    """Draw each site's rank by distance from the tree's centre, as an image.

    Parameters
    ----------
    tn : TensorNetworkGenVector
    shape : (int, int)
        The image's height and width. Sites fill it row by row.
    ax : matplotlib.axes.Axes, optional
        By default a new figure, which is left open.

    Returns
    -------
    matplotlib.axes.Axes
        Rank 1 is the nearest, and sites at one distance share a rank.
    """
    if np.shape(shape) != (2,) or min(shape) < 1 or math.prod(shape) != tn.nsites:
        raise ValueError(
            f"shape must be a height and a width for {tn.nsites} sites, not {shape}."
        )
    distances = np.array(list(centre_distances(tn).values()))
    ranks = 1 + np.searchsorted(np.sort(distances), distances)
    ax = ax or new_axes((5.0, 4.2))
    image = ax.imshow(ranks.reshape(shape), cmap="viridis_r", interpolation="nearest")
    ax.set(xticks=[], yticks=[])
    add_colour_bar(ax, image, "rank by distance from the centre").ax.invert_yaxis()
    return ax
