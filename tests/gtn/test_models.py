"""Each model's fast contraction, against quimb and finite differences."""

import itertools
import json
import tracemalloc

import jax
import numpy as np
import pytest
import quimb.tensor as qtn
import torch
from scipy.special import softmax

from quimb_att import BornTree, gtn
from quimb_att.io.archive import write_archive

MERGES = [(0, 5), (1, 2), (6, 3), (7, 4), (8, 9)]


def ring():
    """A loop of four tensors. Two share weights, and site 1 is read twice."""
    legs = ["a b k0", "b c k1", "c d k1 k2", "d a label"]
    sizes = {"label": 3}
    return qtn.TensorNetwork(
        qtn.rand_tensor(
            [sizes.get(i, 2) for i in inds.split()], inds.split(), tag, seed=n
        )
        for n, (inds, tag) in enumerate(zip(legs, "SSAB", strict=True))
    )


MODELS = {
    "mps": lambda **o: gtn.mps(19, 3, 3, **o),
    "one site": lambda **o: gtn.mps(1, 3, 2, **o),
    "trig": lambda **o: gtn.mps((2, 3), 3, 2, features="trig", **o),
    "learned": lambda **o: gtn.mps(
        4, 3, 2, features=gtn.LearnedFeatures(5, 3, False), channels=2, **o
    ),
    "snakes": lambda **o: gtn.sbs((3, 3), 3, 2, **o),
    "rows columns": lambda **o: gtn.sbs((2, 5), 3, 2, strings="rows_columns", **o),
    "own strings": lambda **o: gtn.sbs(5, 3, 2, strings=[[0, 2, 4, 2], [3]], **o),
    "six snakes": lambda **o: gtn.sbs((2, 3), 3, 2, strings=6, share="all", **o),
    "sequence": lambda **o: gtn.sbs(5, 3, 2, channels=3, share="sites", **o),
    "shared strings": lambda **o: gtn.sbs((2, 2), 3, 2, share="strings", **o),
    "conv": lambda **o: gtn.sbs((5, 4), 3, 2, features=gtn.ConvFeatures((3, 2)), **o),
    "conv line": lambda **o: gtn.mps(9, 3, 2, features="conv", channels=2, **o),
    "eps": lambda **o: gtn.eps((3, 3), 3, 2, out_dim=2, **o),
    "eps linear": lambda **o: gtn.eps((3, 4), 3, strings=None, shared=False, **o),
    "eps deep": lambda **o: gtn.GTN(
        6, 3, gtn.LinearHead(), layers=[gtn.Plaquettes(2, size=3)] * 2, **o
    ),
    "tree": lambda **o: gtn.GTN(6, 3, gtn.Tree(MERGES, 5), **o),
    "rbm": lambda **o: gtn.rbm(4, 3, 5, **o),
    "custom": lambda **o: gtn.from_network(ring(), 3, shared_tags=["S"], **o),
}


def example(name, rows=4, dtype="float64"):
    """A model far from its start, with inputs that it has adapted to."""
    rng = np.random.default_rng(0)
    model = MODELS[name](seed=0, dtype=dtype)
    space = model.architecture.space
    x = rng.random((rows, *space.shape, space.dim))
    for array in model.params.values():
        array += rng.normal(0, 0.7, array.shape)
    if name != "rbm":
        model.adapt(x).statistics["log_scale"] += 0.3
    return model, x


def contract(tn, inds):
    return tn.contract(all, output_inds=[*inds, "label"], optimize="greedy").data


@pytest.mark.parametrize("name", MODELS)
def test_scores_equal_quimbs_contraction(name):
    model, x = example(name)
    dense = contract(model.network(x), ["row"])
    if name == "rbm":
        expected = dense / dense.sum(axis=1, keepdims=True)
    else:
        np.testing.assert_allclose(model.scores(x), dense, rtol=1e-9)
        expected = softmax(dense, axis=1)
    np.testing.assert_allclose(model.predict_proba(x), expected, atol=1e-9)


@pytest.mark.parametrize("name", ["trig", "snakes", "eps", "tree", "custom"])
def test_the_shared_index_copies_the_input(name):
    model, _ = example(name)
    sites = model.architecture.space.sites
    tn = model.network(values=[0.2, 0.9])
    dense = contract(tn, [f"x{i}" for i in range(sites)]).reshape(-1, 3)
    rows = list(itertools.product([0.2, 0.9], repeat=sites))
    np.testing.assert_allclose(dense, model.scores(rows), rtol=1e-8)
    if name == "snakes":
        assert len(tn.ind_map["x4"]) == len(tn.ind_map["label"]) == 4


@pytest.mark.parametrize("name", MODELS)
def test_a_row_does_not_depend_on_its_batch(name):
    model, x = example(name, rows=140, dtype="float32")
    x[1] *= 7
    together = model.scores(x)
    for row in (0, 1, 139):
        alone = model.scores(x[row : row + 1])[0]
        np.testing.assert_allclose(together[row], alone, atol=1e-4 * abs(alone).max())
    assert model.scores(x[:0]).shape == (0, 3)


def check_gradient(model, x, value, gradients, tolerance):
    """Both are of the sum of the squared scores."""
    rng = np.random.default_rng(1)
    nudge = {k: 1e-6 * rng.normal(size=v.shape) for k, v in model.params.items()}
    up, down = (
        np.sum(
            model.apply({k: v + s * nudge[k] for k, v in model.params.items()}, x) ** 2
        )
        for s in (1, -1)
    )
    slope = sum(np.sum(np.asarray(gradients[k]) * nudge[k]) for k in nudge)
    assert float(value) == pytest.approx((up + down) / 2, tolerance)
    assert slope == pytest.approx((up - down) / 2, tolerance)


@pytest.mark.parametrize("name", MODELS)
def test_torch_gradients(name):
    model, x = example(name)
    module = gtn.GTNModule(model)
    value = module(torch.tensor(x)).square().sum()
    value.backward()
    gradients = {key: p.grad for key, p in module.named_parameters()}
    check_gradient(model, x, value.detach(), gradients, 1e-5)


@pytest.mark.parametrize("name", ["learned", "conv", "eps", "tree", "rbm", "custom"])
def test_the_module_stays_on_its_device(name):
    model, x = example(name)
    module = gtn.GTNModule(model, dropout=0.1).to("meta")
    scores = module(torch.tensor(x, device="meta"))
    assert (scores.device.type, scores.shape) == ("meta", (4, 3))


@pytest.mark.parametrize("name", ["learned", "conv", "eps", "tree", "rbm", "custom"])
def test_jax_gradients(name):
    model, x = example(name)
    loss = jax.value_and_grad(lambda params: (model.apply(params, x) ** 2).sum())
    check_gradient(model, x, *jax.jit(loss)(model.params), 2e-3)


@pytest.mark.parametrize("name", MODELS)
def test_save_and_load(name, tmp_path):
    model, x = example(name)
    model.save(tmp_path / "model")
    loaded = gtn.load(tmp_path / "model")
    assert loaded.architecture == model.architecture
    np.testing.assert_array_equal(loaded.scores(x), model.scores(x))


def edits(value, size):
    """Each copy of some JSON with one integer replaced by ``size``."""
    if type(value) is int:
        yield size
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from (value | {key: new} for new in edits(item, size))
    elif isinstance(value, list):
        for i, item in enumerate(value):
            yield from ([*value[:i], new, *value[i + 1 :]] for new in edits(item, size))


@pytest.mark.parametrize("size", [3000, 10**400], ids=["3e3", "1e400"])
@pytest.mark.parametrize("name", MODELS)
def test_an_edited_size_is_refused_before_anything_is_built(name, size, tmp_path):
    model = MODELS[name](seed=0)
    header, arrays = model.to_state()
    x = np.ones((1, *model.statistics["low"].shape))
    expected = model.scores(x)
    for edited in edits(json.loads(json.dumps(header)), size):
        write_archive(tmp_path / "model", "gtn.model", edited, arrays)
        tracemalloc.start()
        try:
            found = gtn.load(tmp_path / "model")
        except ValueError:
            found = model
        finally:
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        assert peak < 200_000
        # A few sizes are only caps, such as a pooling window wider than the image.
        assert found.scores(x).shape == expected.shape


@pytest.mark.parametrize(
    ("features", "vector"),
    [("linear", lambda x: x), ("trig", lambda x: np.sin(np.pi * x / 2) ** 2)],
)
def test_fixed_feature_vectors(features, vector):
    x = np.linspace(0, 1, 5)
    tn = gtn.mps(2, 2, features=features).network(values=x)
    np.testing.assert_allclose(tn["FEATURE", "I0"].data, [np.ones(5), vector(x)])


def test_a_custom_model_starts_as_the_users_network():
    tn = ring()
    tn.exponent = 0.5
    x = np.random.default_rng(0).random(3)
    a, b, c, d = (tensor.data for tensor in tn)
    v0, v1, v2 = ([1, value] for value in x)
    dense = np.einsum("abi,bcj,cdkl,day,i,j,k,l", a, b, c, d, v0, v1, v1, v2)
    model = gtn.from_network(tn, 3, dtype="float64")
    np.testing.assert_allclose(model.scores([x])[0], dense * 10**0.5)
    assert gtn.from_network(tn, 3, shared_tags=["S"]).n_params == model.n_params - 8


@pytest.mark.parametrize("n", [2, 3, 4, 12])
def test_the_tree_keeps_the_splits_of_a_born_tree(n):
    tree = BornTree.rand(n, 2, seed=0)
    clusters = [{i} for i in range(n)]
    for a, b in gtn.ttn(tree, 3).architecture.head.merges:
        clusters.append(clusters[a] | clusters[b])
    for left, right in tree.bipartitions().values():
        assert left in clusters or right in clusters


def test_snakes_cover_the_grid_by_neighbours():
    paths = gtn.string_paths("snakes", (4, 5))
    assert len({min(path, path[::-1]) for path in paths}) == 4
    for path in paths:
        assert sorted(path) == list(range(20))
        assert (np.abs(np.diff(np.divmod(path, 5))).sum(axis=0) == 1).all()


def test_draw_shows_the_network():
    from matplotlib.figure import Figure

    ax = Figure().subplots()
    gtn.eps((2, 3), 2, 2, strings=1).draw(ax=ax)
    assert any("PLAQUETTE" in text.get_text() for text in ax.get_legend().get_texts())


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: gtn.mps(4, 1), "n_classes"),
        (lambda: gtn.mps((2, 2, 2), 2), "channels"),
        (lambda: gtn.mps(4, 2, 0), "bond_dim"),
        (lambda: gtn.mps(4, 2, features="cubic"), "features"),
        (lambda: gtn.sbs(4, 2, strings=[[0, 4]]), "site 4"),
        (lambda: gtn.sbs(4, 2, strings="spirals"), "strings"),
        (lambda: gtn.eps((8, 8), 2, features="conv"), "shorter feature vectors"),
        (lambda: gtn.Tree([(0, 1), (0, 2)]), "each cluster once"),
        (lambda: gtn.GTN(4, 2, gtn.Tree(MERGES)), "6 leaves"),
        (lambda: gtn.from_network(ring(), 2), "'k2'"),
        (lambda: gtn.from_network(ring(), 3, channels=2), "length 3"),
        (lambda: gtn.mps(4, 2).scores(np.zeros((1, 5))), r"\(rows, 4\)"),
        (lambda: gtn.mps(2, 2).scores([[0, 0], [0, np.nan]]), "row 1 at site 1"),
    ],
)
def test_errors_name_their_cause(build, message):
    with pytest.raises(ValueError, match=message):
        build()
