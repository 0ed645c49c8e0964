"""A tree with its bonds coloured by mutual information."""

from __future__ import annotations

import inspect
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import quimb.tensor as qtn

from ..interop.export import edge_values
from ..tree.network import Layout, NotATreeError, read_layout
from . import leaves
from .canvas import PLAIN_TEXT, add_colour_bar, new_axes, show
from .layout import edge_segments, radial_layout

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap

_quimb_draw = qtn.TensorNetwork.draw
_LAYOUT_OPTIONS = {
    "fix",
    "initial_layout",
    "iterations",
    "k",
    "layout",
    "pos",
    "refine_layout",
}
# With only these, quimb's one artist for each tensor and index is not needed.
_OWN_OPTIONS = {
    "edge_alpha",
    "edge_scale",
    "figsize",
    "font_family",
    "font_size",
    "label_color",
    "legend",
    "margin",
    "return_fig",
    "title",
    "xlims",
    "ylims",
}
_GREY = "#999999"
_TRUSTED = 0.95


def draw_tree(
    tn: qtn.TensorNetworkGenVector,
    bond_values: Mapping[str, float] | None = None,
    color: str | Sequence[str] | None = None,
    *,
    groups: leaves.PerSite | None = None,
    labels: leaves.PerSite | bool | None = "auto",
    support: Mapping[str, float] | None = None,
    order: Sequence[Hashable] | None = None,
    cmap: str | Colormap | None = None,
    value_label: str = "bond mutual information (nats)",
    ax: Axes | None = None,
    **quimb_options: Any,
) -> Any:
    """Draw a tree with its sites on a circle and its bonds coloured by value.

    Parameters
    ----------
    tn : TensorNetworkGenVector
        Without ``bond_values``, a network that is not a tree is left to quimb.
    bond_values : mapping of str to float, optional
        Index name to value. Other edges are grey.
    color : str or sequence of str, optional
        Tags whose tensors to colour, as in quimb.
    groups : mapping or sequence, optional
        Each site's group, for the colour of its dot and the legend. More than
        20 numeric groups get a colour scale.
    labels : "auto", bool, mapping or sequence
        The names on the leaves. ``"auto"`` writes as many sites as stay
        legible, ``True`` all of them, and a mapping or sequence your own.
    support : mapping of str to float, optional
        From ``bond_support``. Bonds under 0.95 are dashed.
    order : sequence of sites, optional
        The order round the circle, as far as the tree allows it.
    cmap : str or Colormap, optional
        For the bonds.
    value_label : str
        The colour bar's caption.
    ax : matplotlib.axes.Axes, optional
        By default a new figure, which is shown if there is a screen or a
        notebook, and otherwise left open.
    **quimb_options
        Any option of ``quimb.tensor.TensorNetwork.draw``.

    Returns
    -------
    matplotlib.axes.Axes
        Or the figure with ``return_fig=True``, or what quimb gives for ``get``.
    """
    options = {"color": color, **quimb_options}
    options = {name: value for name, value in options.items() if value is not None}
    if unknown := set(options) - set(inspect.signature(_quimb_draw).parameters):
        raise TypeError(f"draw() has no option {sorted(unknown)}.")
    try:
        layout = read_layout(tn)
    except NotATreeError:
        if bond_values:
            raise
        return _quimb_draw(tn, ax=ax, **options)
    values = edge_values(tn, bond_values)
    doubted = {e for e, value in edge_values(tn, support).items() if value < _TRUSTED}
    if options.get("dim", 2) != 2:
        return _quimb_draw(tn, ax=ax, **options)
    options = _with_sites_pinned(tn, options)
    radial = _LAYOUT_OPTIONS.isdisjoint(options)
    pos = _positions(tn, layout, options, radial, _leaves(tn, order))
    if options.get("get") == "pos":
        return pos
    if "get" in options or options.get("backend", "matplotlib") != "matplotlib":
        return _quimb_draw(tn, ax=ax, **{**options, "pos": pos})

    n = layout.n_sites
    group_of = leaves.per_site({} if groups is None else groups, tn.sites, "groups")
    names = _names(tn, labels, options)
    own_figure = ax is None
    # Long names take their room from the page, not from the tree.
    side = min(4.0 + 0.25 * math.sqrt(n) + leaves.label_room(names, 7.0) / 36, 11.0)
    ax = ax or new_axes(options.get("figsize", (side + 0.9 * bool(values), side)))
    nodes = np.array([pos[tid] for tid in tn.tensor_map])
    sites = np.array([pos[ind] for ind in tn.site_inds])
    segments = edge_segments(layout.topology, nodes, sites)

    # Sizes are in points: the axes' half width, and one site's share of the rim.
    half = 36 * min(ax.bbox.size) / ax.figure.dpi
    pitch = 2 * math.pi * max(0.9 * half - leaves.label_room(names, 6.0), half / 2) / n
    if not _OWN_OPTIONS.issuperset(options):
        _draw_quimb_layer(tn, ax, {**options, "pos": pos})
    elif pitch > 6:
        x, y = nodes.T
        ax.scatter(x, y, s=min(pitch / 5, 5) ** 2, c="#444444", lw=0, zorder=3)
    if "edge_color" not in options:
        _draw_edges(ax, segments, values, doubted, pitch, cmap, value_label, options)
        if doubted:
            note = f"dashed: support under {_TRUSTED}"
            ax.text(
                0, 0, note, transform=ax.transAxes, size=7, color="#555555", va="top"
            )
    dot = float(np.clip(0.8 * pitch, 1.5 if groups is None else 4.0, 9.0))
    leaves.draw_dots(ax, sites, group_of, dot, bool(options.get("legend", True)))
    rays = np.stack([0 * sites, sites], axis=1) if radial else segments[:n]
    size, names = _fit_names(rays, names, pitch, half, isinstance(labels, str), options)
    colour = options.get("label_color")
    leaves.draw_names(
        ax,
        rays,
        names,
        dot / 2 + 2,
        size=size,
        color=None if colour == "inherit" else colour,
        family=options.get("font_family"),
    )
    room = dot + 4 + leaves.label_room(names, size)
    _frame(ax, 1 / max(1 - room / half, 0.3), options)
    if options.get("return_fig"):
        return ax.figure
    if own_figure:
        show(ax)
    return ax


def _leaves(
    tn: qtn.TensorNetworkGenVector, order: Sequence[Hashable] | None
) -> list[int]:
    leaf_of = {site: leaf for leaf, site in enumerate(tn.sites)}
    sites = [] if order is None else [*order]
    if unknown := [site for site in sites if site not in leaf_of]:
        raise ValueError(f"order names {unknown[0]!r}, which is not a site.")
    return [leaf_of[site] for site in sites]


def _with_sites_pinned(
    tn: qtn.TensorNetworkGenVector, options: dict[str, Any]
) -> dict[str, Any]:
    """Read a point for every site as such, where quimb would take tensors' ids."""
    for name in ("fix", "pos"):
        if set(points := options.get(name, ())) == set(tn.sites):
            rest = {key: value for key, value in options.items() if key != name}
            return rest | {"fix": {tn.site_ind(s): points[s] for s in tn.sites}}
    return options


def _positions(
    tn: qtn.TensorNetworkGenVector,
    layout: Layout,
    options: dict[str, Any],
    radial: bool,
    order: Sequence[int],
) -> dict[int | str, tuple[float, float]]:
    """A point for each tensor id and site index, as quimb's ``pos`` has."""
    if not radial:
        # quimb rescales a given mapping in place.
        given = {"pos": dict(options["pos"])} if "pos" in options else {}
        return _quimb_draw(tn, **{**options, **given, "get": "pos"})
    points = np.concatenate(radial_layout(layout.topology, layout.n_sites, order))
    keys = [*tn.tensor_map, *tn.site_inds]
    return dict(zip(keys, map(tuple, points), strict=True))


def _names(
    tn: qtn.TensorNetworkGenVector, labels: object, options: dict[str, Any]
) -> list[Hashable]:
    if isinstance(labels, str) and labels == "auto":
        # With these, quimb writes the indices where the names would go.
        labels = options.get("show_inds") not in (True, "outer", "all")
    if labels is None or isinstance(labels, bool):
        return list(tn.sites) if labels else [None] * tn.nsites
    return leaves.per_site(labels, tn.sites, "labels")


def _draw_quimb_layer(
    tn: qtn.TensorNetworkGenVector, ax: Axes, options: dict[str, Any]
) -> None:
    defaults: dict[str, Any] = {
        "show_inds": False,
        "show_tags": False,
        "node_scale": 0.5,
    }
    if "edge_color" not in options:
        # quimb's edges show only as a halo on the highlighted ones.
        defaults |= {"edge_color": "none", "edge_scale": 4.0}
    # quimb fits the points to this square, which must leave them where they are.
    pos = {**options["pos"], ("corner", 0): (-1.0, -1.0), ("corner", 1): (1.0, 1.0)}
    sizes = options.get("show_inds") == "bond-size"
    if sizes:
        defaults |= {"label_color": "#222222", "font_size": 7, "font_size_inner": 7}
    drawn = set(ax.texts)
    _quimb_draw(tn, ax=ax, **{**defaults, **options, "pos": pos, "title": None})
    if legend := ax.get_legend():
        # The colour bar has the right side.
        legend.set(loc="center right", bbox_to_anchor=(0, 0.5))
    for text in set(ax.texts) - drawn if sizes else ():
        plate = {
            "boxstyle": "round,pad=0.15",
            "fc": "white",
            "ec": "#999999",
            "lw": 0.4,
        }
        text.set(bbox=plate, rotation=0, transform_rotates_text=False)
    for text in [*set(ax.texts) - drawn, *(legend.get_texts() if legend else ())]:
        text.set(zorder=4, **PLAIN_TEXT)


def _draw_edges(
    ax: Axes,
    segments: np.ndarray,
    values: dict[int, float],
    doubted: set[int],
    pitch: float,
    cmap: str | Colormap | None,
    caption: str,
    options: dict[str, Any],
) -> None:
    import matplotlib as mpl
    from matplotlib.collections import LineCollection

    alpha = options.get("edge_alpha")
    width = options.get("edge_scale", 1.0) * float(np.clip(pitch / 4, 0.8, 2.0))
    known = {edge: value for edge, value in values.items() if math.isfinite(value)}
    plain = [edge for edge in range(len(segments)) if edge not in known]

    def dashes(edges: list[int]) -> Any:
        styles = [(0, (1.2, 2)) if edge in doubted else "-" for edge in edges]
        return "-" if doubted.isdisjoint(edges) else styles

    thin = width * float(np.clip(pitch / 8, 0.3, 0.5))
    ax.add_collection(
        LineCollection(
            list(segments[plain]),
            colors=_GREY,
            lw=thin,
            linestyles=dashes(plain),
            alpha=alpha,
            zorder=-2,
        )
    )
    if not known:
        return
    # The strongest bonds go on top, and are the thickest.
    edges = sorted(known, key=known.__getitem__)
    strengths = np.array([known[edge] for edge in edges])
    norm = mpl.colors.Normalize(0.0, max(strengths.max(), 1e-6))
    if cmap is None:
        # Weak bonds fade, but not into the page.
        shades = mpl.colormaps["inferno_r"](np.linspace(0.1, 0.95, 256))
        cmap = mpl.colors.ListedColormap(shades)
    lines = LineCollection(
        list(segments[edges]),
        array=strengths,
        cmap=cmap,
        norm=norm,
        linewidths=width * (0.9 + 1.1 * np.clip(strengths / norm.vmax, 0, 1)),
        linestyles=dashes(edges),
        capstyle="round",
        alpha=alpha,
        zorder=-1,
        gid="bonds",
    )
    ax.add_collection(lines)
    add_colour_bar(ax, lines, caption, shrink=0.6).ax.yaxis.label.set(**PLAIN_TEXT)


def _fit_names(
    rays: np.ndarray,
    names: list[Hashable],
    pitch: float,
    half: float,
    may_skip: bool,
    options: dict[str, Any],
) -> tuple[float, list[Hashable]]:
    """The largest font size that fits, and the names that it leaves room for."""
    named = sum(name is not None for name in names)
    size = min(0.85 * pitch * len(names) / max(named, 1), leaves.LARGEST_FONT)
    size = max(size, leaves.SMALLEST_FONT if may_skip else 1.0)
    size = min(size, 0.55 * half / max(leaves.label_room(names, 1.0), 1.0))
    size = options.get("font_size", size)
    if may_skip and size > pitch:
        around = np.argsort(np.arctan2(*(rays[:, 1] - rays[:, 0]).T))
        stride = math.ceil(1.5 * size / pitch)
        kept = set(around[: len(around) - stride + 1 : stride])
        names = [name if leaf in kept else None for leaf, name in enumerate(names)]
    return size, names


def _frame(ax: Axes, reach: float, options: dict[str, Any]) -> None:
    reach *= 1 + 2 * options.get("margin", 0.0)
    ax.set_xlim(options.get("xlims", (-reach, reach)))
    ax.set_ylim(options.get("ylims", (-reach, reach)))
    ax.set_aspect("equal")
    ax.set_axis_off()
    if "title" in options:
        ax.set_title(str(options["title"]), **PLAIN_TEXT)
