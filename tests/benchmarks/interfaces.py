"""Every feature that takes or gives rows, through every interface."""

import contextlib
from unittest import mock

import jax
import numpy as np
import pandas as pd
import polars as pl
import torch
from common import chain_bits, cost, print_row, timed

import quimb_att as att
from quimb_att import gtn
from quimb_att.tree.network import build_network, read_state

SHAPES = [
    (1, 10),
    (1, 100),
    (1, 10_000),
    (1_000_000, 10),
    (100_000, 100),
    (1000, 10_000),
]
TRAINING_SHAPES = [(100, 10), (1_000_000, 10), (10_000, 100), (200, 1000)]
# Past this many cells, an interface is held to 1.5 times the plain array call.
LARGE = 100_000


def names(array):
    return [f"c{i}" for i in range(array.shape[1])]


CONTAINERS = {
    "Arrays": lambda x: x,
    "pandas": lambda x: pd.DataFrame(x, columns=names(x)),
    "polars": lambda x: pl.from_numpy(x, names(x), orient="row"),
    "Estimators": lambda x: x,
    "torch": torch.tensor,
    "jax": jax.numpy.asarray,
}


def on_backend(tn, interface):
    if interface in ("torch", "jax"):
        tn.apply_to_arrays(CONTAINERS[interface])
    return tn


@contextlib.contextmanager
def coding_clock():
    """A list of the seconds spent in turning values into states and back."""
    spent = []

    def clocked(method):
        def call(*args, **kwargs):
            before = len(spent)
            result, seconds = timed(lambda: method(*args, **kwargs))
            # The calls that it made in turn are part of its own time.
            spent[before:] = [seconds]
            return result

        return call

    names = ("infer", "encode", "decode", "fill", "fill_expected")
    methods = {name: clocked(getattr(att.Schema, name)) for name in names}
    with mock.patch.multiple(att.Schema, **methods):
        yield spent


def cell_and_net_seconds(job):
    """A table's cell, and the job's least time with encoding left out."""
    net = []

    def run():
        spent.clear()
        result, seconds = timed(job)
        net.append(seconds - sum(spent))
        return result

    with coding_clock() as spent:
        return cost(run)[1], min(net)


def table(shape, jobs):
    """Print ``jobs[interface][feature]``, and the worst ratio to the first column."""
    print(f"\n{shape[0]:,} x {shape[1]:,}")
    print_row("Feature", *jobs, "Worst, encoding aside")
    for feature in dict.fromkeys(name for own in jobs.values() for name in own):
        runs = {
            i: cell_and_net_seconds(own[feature])
            for i, own in jobs.items()
            if feature in own
        }
        first, *others = (seconds for _, seconds in runs.values())
        large = others and np.prod(shape) >= LARGE
        cells = (runs[i][0] if i in runs else "" for i in jobs)
        print_row(feature, *cells, f"{max(others) / first:.2f}" if large else "")


def query_jobs(interface, state, bits, holes):
    contain, n = CONTAINERS[interface], bits.shape[1]
    like = att.BornTree.from_data(contain(chain_bits(50, n)), structure="balanced")
    tn = att.BornTree.from_tn(build_network(state, like.sites), like=like)
    tn, data, holes, rows = (
        on_backend(tn, interface),
        contain(bits),
        contain(holes),
        len(bits),
    )
    if interface == "Estimators":
        density, imputer = att.BornTreeDensity(), att.BornTreeImputer(strategy="sample")
        density.model_ = imputer.model_ = tn
        classifier = att.BornTreeClassifier(n_trees=1, max_sweeps=0, structure="chain")
        classifier.fit(chain_bits(50, n - 1), np.arange(50) % 2).model_ = tn
        features = bits[:, :-1].copy()
        return {
            "log_prob": lambda: density.score_samples(data),
            "log_prob, holes": lambda: density.score_samples(holes),
            "sample": lambda: density.sample(rows),
            "impute, holes": lambda: imputer.transform(holes),
            "predict_proba": lambda: classifier.predict_proba(features),
        }
    first = tn.sites[0]
    return {
        "log_prob": lambda: tn.log_prob(data),
        "log_prob, holes": lambda: tn.log_prob(holes),
        "log_prob, given": lambda: tn.log_prob(data, given=[first]),
        "sample": lambda: tn.sample(rows),
        "sample, given": lambda: tn.sample(rows, given={first: 1}),
        "impute, holes": lambda: tn.impute(holes),
        "posteriors, holes": lambda: tn.posteriors(holes),
        "bond_mutual_information": lambda: tn.bond_mutual_information(data),
    }


def queries(shapes=SHAPES):
    """Queries on a random complex64 tree of bond 8.

    Those with holes take a tenth of the rows, and a tenth of their cells are missing.
    """
    for rows, n in shapes:
        state = read_state(att.BornTree.rand(n, 8, dtype="complex64", seed=0))
        bits = chain_bits(rows, n)
        some = bits[: -(-rows // 10)]
        hidden = np.random.default_rng(0).random(some.shape) < 0.1
        hidden[0, 0] = True
        holes = np.where(hidden, np.float32("nan"), some)
        table((rows, n), {i: query_jobs(i, state, bits, holes) for i in CONTAINERS})


def training_jobs(interface, bits):
    data, options = CONTAINERS[interface](bits), {"seed": 0, "progbar": False}
    if interface == "Estimators":
        return {
            name: lambda k=k: att.BornTreeDensity(n_trees=k, random_state=0).fit(data)
            for name, k in (("One tree", 1), ("Mixture of 2", 2))
        }

    def fit(start, **size):
        model = start(data, dtype="complex64", seed=0, **size)
        on_backend(model, interface).optimize(data, **options)

    return {
        "from_data": lambda: att.BornTree.from_data(data, seed=0),
        "One tree": lambda: fit(att.BornTree.from_data),
        "Mixture of 2": lambda: fit(att.BornMixture.from_data, n_trees=2),
    }


def training(shapes=TRAINING_SHAPES):
    """Default training on a Markov chain, from the start to convergence."""
    for shape in shapes:
        bits = chain_bits(*shape)
        table(shape, {i: training_jobs(i, bits) for i in CONTAINERS})


def classifiers():
    """Generalized networks of bond 10: prediction, and one epoch of training."""
    print_row("Model", "Rows", "Sites", "Estimator", "GTN", "torch", "jax", "Epoch")
    for kind in (gtn.MPSClassifier, gtn.SBSClassifier, gtn.EPSClassifier):
        for rows, side in ((1, 4), (1, 100), (1_000_000, 4), (10_000, 28), (1000, 100)):
            x = np.random.default_rng(0).random((max(rows, 64), side, side), np.float32)
            y, some = (10 * x[:, 0, 0]).astype(int), x[:rows]
            estimator = kind(bond_dim=10, epochs=1, random_state=0)
            estimator.fit(x[:64], np.arange(64) % 10)
            model, module = estimator.model_, gtn.GTNModule(estimator.model_).eval()
            apply, batches = (
                jax.jit(model.apply),
                np.array_split(some, -(-rows // 1000)),
            )
            jax.block_until_ready(apply(model.params, batches[0]))

            @torch.no_grad()
            def in_torch(module=module, batches=batches):
                return [module(torch.from_numpy(batch)) for batch in batches]

            jobs = (
                lambda e=estimator, x=some: e.predict_proba(x),
                lambda m=model, x=some: m.predict_proba(x),
                in_torch,
                lambda f=apply, m=model, b=batches: [
                    np.asarray(f(m.params, x)) for x in b
                ],
            )
            cells = [cost(job)[1] for job in jobs]
            epoch = (
                cost(lambda e=estimator, x=x, y=y: e.fit(x, y))[1] if rows > 1 else ""
            )
            print_row(kind.__name__, f"{rows:,}", f"{side**2:,}", *cells, epoch)
