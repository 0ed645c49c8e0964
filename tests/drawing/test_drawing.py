"""What the pictures hold, read back from their artists."""

import io
import itertools
from types import SimpleNamespace

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from dense_trees import rough_tree

import quimb_att as att
from quimb_att.drawing import centre_distances, draw_history, draw_ranking, draw_tree


@pytest.fixture(autouse=True)
def no_screen():
    matplotlib.use("agg")
    yield
    plt.close("all")


def artist(ax, gid):
    (found,) = (c for c in ax.collections if c.get_gid() == gid)
    return found


def render(ax):
    ax.figure.savefig(io.BytesIO(), format="png", dpi=40)


def values_for(tn):
    return {bond: 0.1 * (k + 1) for k, bond in enumerate(tn.inner_inds())}


def test_each_bond_has_its_own_value_and_each_site_its_name():
    tn = rough_tree([2] * 9)
    values = values_for(tn)
    ax = draw_tree(tn, values)
    pos = draw_tree(tn, values, get="pos")
    lines = artist(ax, "bonds")
    drawn = {
        value: sorted(map(tuple, segment))
        for value, segment in zip(lines.get_array(), lines.get_segments(), strict=True)
    }
    assert len(drawn) == len(values)
    for bond, value in values.items():
        assert np.allclose(drawn[value], sorted(pos[tid] for tid in tn.ind_map[bond]))
    assert len(ax.texts) == 9
    for text in ax.texts:
        assert np.allclose(text.get_position(), pos[f"k{text.get_text()}"])
    assert "mutual information" in lines.colorbar.ax.get_ylabel()


@pytest.mark.parametrize("structure", ["random", "chain", "balanced"])
def test_edges_do_not_cross(structure):
    tn = rough_tree([2] * 120, 1, structure=structure)
    pos = draw_tree(tn, None, get="pos")
    ends = [(*tids, ind)[:2] for ind, tids in tn.ind_map.items()]
    a, b = np.array([[complex(*pos[end]) for end in pair] for pair in ends]).T
    turn = [((b - a)[:, None].conj() * (point - a[:, None])).imag for point in (a, b)]
    straddles = turn[0] * turn[1] < -1e-14
    assert not (straddles & straddles.T).any()


def test_a_thousand_names_are_thinned_to_stay_legible():
    tn = rough_tree([2] * 1000, 1)
    ax = draw_tree(tn, values_for(tn))
    ax.figure.draw_without_rendering()
    points = ax.transData.transform([text.get_position() for text in ax.texts])
    gap = min(np.hypot(*(p - q)) for p, q in itertools.combinations(points, 2))
    assert len(points) > 100
    assert gap * 72 / ax.figure.dpi > ax.texts[0].get_size() >= 5


def test_users_text_stays_text_and_fits_the_figure():
    sites = [r"$\nonsense$", "cost ($) in $", "it's", "[a]", "_hidden", "long " * 12]
    tn = rough_tree([2] * 6, sites=sites)
    groups = dict(zip(sites, ["_first", "$^$", "$^$", None], strict=False))
    ax = draw_tree(tn, values_for(tn), groups=groups, title="$^$")
    ax.figure.draw_without_rendering()
    assert [text.get_text() for text in ax.texts] == sites
    assert [text.get_text() for text in ax.get_legend().get_texts()] == [
        "$^$",
        "_first",
    ]
    colours = [tuple(colour) for colour in artist(ax, "sites").get_facecolors()]
    assert [colours.index(colour) for colour in colours] == [0, 1, 1, 3, 3, 3]
    for text in ax.texts:
        assert all(
            ax.figure.bbox.contains(*p) for p in text.get_window_extent().get_points()
        )
    render(draw_tree(tn, None, tn.site_tags[:3], show_tags=True, show_inds=True))


def test_quimb_options_still_work():
    tn = rough_tree([2] * 6)
    values = values_for(tn)
    figure = draw_tree(tn, values, ["I0", "T1"], figsize=(4, 3), return_fig=True)
    ax = figure.axes[0]
    assert tuple(figure.get_size_inches()) == (4, 3)
    assert [t.get_text().strip() for t in ax.get_legend().get_texts()] == ["I0", "T1"]
    centres = sorted({tuple(p.center) for p in ax.patches if p.get_linewidth()})
    pos = draw_tree(tn, values, get="pos")
    assert np.allclose(centres, sorted(pos[tid] for tid in tn.tensor_map))
    edges, _, _ = draw_tree(tn, values, get="data")
    assert len(edges) == 9
    for options in [
        {"layout": "circular"},
        {"pos": pos, "edge_color": "red"},
        {"highlight_inds": list(values), "groups": range(6), "color": "T0"},
    ]:
        _, ax = plt.subplots()
        assert draw_tree(tn, values, ax=ax, **options) is ax
        assert len(artist(ax, "sites").get_offsets()) == 6


@pytest.mark.parametrize("n", [1, 2, 3])
def test_tiny_trees(n):
    ax = draw_tree(rough_tree([2] * n), {}, labels=list("abc")[:n])
    assert [text.get_text() for text in ax.texts] == list("abc")[:n]


def test_bad_options_open_no_figure():
    tn = rough_tree([2] * 5)
    for options, error, message in [
        ({"groups": [1, 2]}, ValueError, "each of the 5 sites"),
        ({"labels": {"x": "y"}}, ValueError, "not sites"),
        ({"colour": "I0"}, TypeError, "no option"),
    ]:
        with pytest.raises(error, match=message):
            draw_tree(tn, {}, **options)
    assert not plt.get_fignums()


def test_the_learning_curve():
    history = [
        SimpleNamespace(
            sweep=k,
            stage="ab"[k > 2],
            train_nll=9 - k,
            valid_nll=v,
            rewirings=5 - k,
            seconds=k / 2,
        )
        for k, v in enumerate([9.5, None, 8.0, 7.5, 7.75])
    ]
    ax = draw_history(history)
    render(ax)
    train, valid, best = (line.get_xydata().tolist() for line in ax.lines[:3])
    assert train == [[k, 9 - k] for k in range(5)]
    assert valid == [[0, 9.5], [2, 8.0], [3, 7.5], [4, 7.75]]
    assert best == [[3, 7.5]]
    assert [bar.get_height() for bar in ax.figure.axes[1].patches] == [5, 4, 3, 2, 1]
    with pytest.raises(ValueError, match="history is empty"):
        draw_history([])


def test_the_ranking():
    tn = rough_tree([2] * 6, structure="chain")
    assert list(centre_distances(tn).values()) == [2, 2, 1, 1, 2, 2]
    (image,) = draw_ranking(tn, (2, 3)).images
    assert image.get_array().tolist() == [[3, 3, 1], [1, 3, 3]]
    with pytest.raises(ValueError, match="for 6 sites"):
        draw_ranking(tn, (2, 2))


@pytest.mark.parametrize(
    "groups",
    [
        np.float32([1, np.nan, np.nan, 2]),
        pd.Series([1, None, None, 2], dtype="Float64"),
        pd.Series([2.0, 1.0], index=["d", "a"]),
    ],
)
def test_a_missing_group_of_any_type_has_no_legend_entry(groups):
    ax = draw_tree(rough_tree([2] * 4, sites="abcd"), groups=groups)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["1.0", "2.0"]
    colours = artist(ax, "sites").get_facecolors()
    assert (np.ptp(colours[:, :3], axis=1) == 0).tolist() == [False, True, True, False]


def test_a_series_with_a_misspelt_site_is_not_read_by_position():
    groups = pd.Series([1, 2, 3], index=["c", "b", "A"])
    with pytest.raises(ValueError, match=r"not sites: \['A'\]"):
        draw_tree(rough_tree([2] * 3, sites="abc"), groups=groups)


def test_the_leaves_of_a_ring_are_drawn_in_its_order():
    order = np.random.default_rng(0).permutation(16)
    spins = att.datasets.ising_ring(16, 4000, seed=0)[:, np.argsort(order)]
    arcs = order.reshape(2, 2, 2, 2).tolist()
    tn = att.BornTree.from_data(spins, structure=arcs, seed=0)
    pos = tn.optimize(spins, rewire=False, seed=0).draw(get="pos")
    angles = [np.arctan2(*pos[tn.site_ind(site)]) for site in order.tolist()]
    steps = np.diff(np.argsort(angles)) % 16
    assert set(steps) in ({1}, {15})


def test_bonds_without_support_are_dashed():
    tn = att.BornTree.rand(6, 2, seed=0)
    support = dict(zip(tn.bipartitions(), [0.2, 0.96, 0.9], strict=True))
    for given, dashed in (support, 2), (None, 0):
        ax = tn.draw(support=given)
        styles = artist(ax, "bonds").get_linestyle()
        assert sum(bool(dashes) for _, dashes in styles) == dashed
