"""Quality and speed on real tables, beside scikit-learn.

DATA holds ``tables/`` (the UCI files and the penguins), ``bif/`` (networks from the
bnlearn repository) and ``debd/plants.npz``. Every model has default settings.
"""

import argparse
import tempfile
import time
import warnings
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
from matplotlib.figure import Figure
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer
from sklearn.model_selection import StratifiedKFold, train_test_split

import quimb_att as att
from quimb_att.data import Schema

ADULT = [
    *("age", "workclass", "fnlwgt", "education", "education-num", "marital-status"),
    *("occupation", "relationship", "race", "sex", "capital-gain", "capital-loss"),
    *("hours-per-week", "native-country", "income"),
]
FILES = {
    "penguins": ("penguins.csv", {}),
    "penguins_raw": ("penguins_raw.csv", {"parse_dates": ["Date Egg"]}),
    "votes": ("house-votes-84.data", {"na_values": "?"}),
    "wine": ("winequality-white.csv", {}),
    "mushrooms": ("mushrooms.csv", {"na_values": "?"}),
    "adult": (
        "adult-train.csv",
        {"names": ADULT, "na_values": "?", "skipinitialspace": True},
    ),
}
TARGETS = {"penguins": "species", "mushrooms": "type", "adult": "income"}


def read(folder, name):
    file, options = FILES[name]
    frame = pd.read_csv(folder / "tables" / file, **options)
    return frame.drop(columns=["Individual ID", "Sample Number"], errors="ignore")


def timed(function, *args, **options):
    start = time.perf_counter()
    return function(*args, **options), time.perf_counter() - start


def train(data, seed, valid=None):
    tn = att.BornTree.from_data(data, seed=seed)
    return tn.optimize(data, valid=valid, seed=seed, progbar=False)


def files(folder, seed):
    """Each file through training, sampling, imputing, drawing and saving."""
    for name in FILES:
        frame = read(folder, name)
        rows, test = train_test_split(frame, test_size=0.2, random_state=seed)
        tn, seconds = timed(train, rows, seed)
        assert tn.sample(100, seed=seed).dtypes.equals(frame.dtypes)
        assert tn.impute(frame, seed=seed).notna().all(axis=None)
        with tempfile.TemporaryDirectory() as scratch:
            figure = Figure()
            tn.draw(ax=figure.subplots())
            figure.savefig(f"{scratch}/tree.png")
            tn.save(f"{scratch}/tree.att")
            assert att.load(f"{scratch}/tree.att").nll(test) == tn.nll(test)
        print(f"{name} {frame.shape}: test NLL {tn.nll(test):.2f}, {seconds:.1f} s")


def impute_numbers(imputer, frame, rows, one_hot):
    """Impute with a numeric imputer: scaled numbers, and one-hot or ordinal labels."""
    blocks, readers = [], {}
    for name, column in frame.items():
        if pd.api.types.is_numeric_dtype(column):
            mean, std = column.mean(), column.std()
            block = ((column - mean) / std).to_numpy()[:, None]
            readers[name] = lambda x, mean=mean, std=std: x[:, 0] * std + mean
        else:
            codes, labels = pd.factorize(column, sort=True)
            block = np.eye(len(labels))[codes] if one_hot else 1.0 * codes[:, None]
            block[codes < 0] = np.nan
            readers[name] = lambda x, labels=labels: labels[
                x.argmax(1)
                if one_hot
                else x[:, 0].round().clip(0, len(labels) - 1).astype(int)
            ]
        blocks.append(block)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        filled = imputer.fit(np.hstack(blocks)).transform(np.hstack(blocks)[rows])
    parts = np.split(filled, np.cumsum([b.shape[1] for b in blocks])[:-1], axis=1)
    columns = {n: readers[n](x) for n, x in zip(frame, parts, strict=True)}
    return pd.DataFrame(columns, frame.index[rows])


def imputation_scores(truth, filled, hidden):
    """The share of labels right, and the RMSE of numbers in standard deviations."""
    hidden = truth.notna() & hidden
    numbers, labels = (
        truth.select_dtypes("number"),
        truth.select_dtypes(exclude="number"),
    )
    right = (filled[labels.columns] == labels).to_numpy()[hidden[labels.columns]]
    scores = f"labels {right.mean():.1%}"
    if not numbers.empty:
        errors = (filled[numbers.columns] - numbers) / numbers.std()
        errors = errors.to_numpy()[hidden[numbers.columns]]
        scores += f", numbers {np.sqrt(np.mean(errors**2)):.3f}"
    return scores


def impute_with_tree(frame, rows, seed):
    return att.BornTreeImputer(random_state=seed).fit(frame).transform(frame.iloc[rows])


def imputation(folder, seed):
    """20% of cells hidden at random: fitted to all rows, scored on up to 5,000."""
    for name in TARGETS:
        truth, rng = read(folder, name), np.random.default_rng(seed)
        hidden = rng.random(truth.shape) < 0.2
        holed, rows = truth.mask(hidden), rng.permutation(len(truth))[:5000]
        results = {"BornTreeImputer": timed(impute_with_tree, holed, rows, seed)}
        for one_hot, coding in [(False, "ordinal"), (True, "one-hot")]:
            # Each one-hot column is a regression: 30 inputs keep that affordable.
            chained = IterativeImputer(n_nearest_features=30, random_state=seed)
            for peer in [chained, KNNImputer()] + one_hot * [SimpleImputer()]:
                label = f"{type(peer).__name__}, {coding}"
                results[label] = timed(impute_numbers, peer, holed, rows, one_hot)
        for label, (filled, seconds) in results.items():
            scores = imputation_scores(truth.iloc[rows], filled, hidden[rows])
            print(f"{name}, {label}: {scores}, {seconds:.1f} s", flush=True)


def missing(folder, seed):
    """The cost in test NLL of hiding 20% of the cells of plants."""
    data, rng = np.load(folder / "debd" / "plants.npz"), np.random.default_rng(seed)
    whole = [data["train"], data["valid"]]
    holed = [np.where(rng.random(x.shape) < 0.2, np.nan, x) for x in whole]
    nlls = []
    for label, (rows, valid) in {"complete": whole, "20% hidden": holed}.items():
        tn, seconds = timed(train, rows, seed, valid)
        nlls.append(tn.nll(data["test"]))
        print(f"plants, {label}: test NLL {nlls[-1]:.3f}, {seconds:.1f} s")
    print(f"cost: {nlls[1] / nlls[0] - 1:.2%}")


def classification(folder, seed):
    """Five-fold cross-validation, beside gradient boosting."""
    for name, target in TARGETS.items():
        X = read(folder, name)
        y = X.pop(target)
        text = X.select_dtypes(exclude="number").columns
        X = X.astype(dict.fromkeys(text, "category"))
        folds = list(StratifiedKFold(5, shuffle=True, random_state=seed).split(X, y))
        for kind in (att.BornTreeClassifier, HistGradientBoostingClassifier):
            scores, seconds = [], 0
            for rows, test in folds:
                model, spent = timed(kind(random_state=seed).fit, X.iloc[rows], y[rows])
                scores.append(model.score(X.iloc[test], y[test]))
                seconds += spent / len(folds)
            print(
                f"{name}, {kind.__name__}: {np.mean(scores):.2%} "
                f"({min(scores):.2%} to {max(scores):.2%}), {seconds:.1f} s a fit"
            )


def draw_network(model, n, rng):
    """Return ``n`` rows of a pgmpy network, and their true mean NLL."""
    states, frame, log_prob = {}, {}, np.zeros(n)
    for node in nx.lexicographical_topological_sort(nx.DiGraph(model.edges)):
        table = model.get_cpds(node)
        p = table.values[(slice(None), *(states[c] for c in table.variables[1:]))]
        p = np.broadcast_to(p.reshape(len(p), -1), (len(p), n))
        states[node] = (p.cumsum(0) / p.sum(0) <= rng.random(n)).sum(0)
        log_prob += np.log(p[states[node], np.arange(n)])
        frame[node] = np.array(table.state_names[node])[states[node]]
    return pd.DataFrame(frame), -log_prob.mean()


def networks(folder, seed):
    """20,000 rows of a Bayesian network, tested on 20,000 more."""
    from pgmpy.readwrite import BIFReader

    for name in ("child", "alarm"):
        model = BIFReader(str(folder / "bif" / f"{name}.bif")).get_model()
        rng = np.random.default_rng(seed)
        (rows, _), (test, truth) = (draw_network(model, 20_000, rng) for _ in range(2))
        tn, seconds = timed(train, rows, seed)
        nll = tn.nll(test)
        print(
            f"{name}: test NLL {nll:.3f}, true {truth:.3f}, "
            f"excess {nll / truth - 1:.2%}, {seconds:.1f} s"
        )


def encoding(folder, seed):
    """A million rows of 20 mixed columns, and of 100 bits."""
    rng, n, columns = np.random.default_rng(seed), 10**6, {}
    for i, count in enumerate([3, 20, 100, 1000]):
        labels = np.array([None, *(f"label {j}" for j in range(count))])
        columns |= {
            f"text {i}": rng.choice(labels, n),
            f"real {i}": np.where(rng.random(n) < 0.05, np.nan, rng.normal(size=n)),
            f"count {i}": rng.integers(count, size=n),
            f"flag {i}": rng.random(n) < 0.3,
            f"time {i}": np.datetime64("2020", "s") + rng.integers(10**8, size=n),
        }
    frame = pd.DataFrame(columns)
    for label, data in {
        "pandas": frame,
        "polars": pl.from_pandas(frame),
        "bits": rng.integers(2, size=(n, 100), dtype=np.uint8),
    }.items():
        schema, reading = timed(Schema.infer, data)
        _, seconds = timed(schema.encode, data)
        print(f"{label}: infer {reading:.2f} s, encode {seconds:.2f} s")


PARTS = [files, imputation, missing, classification, networks, encoding]

if __name__ == "__main__":
    names = [part.__name__ for part in PARTS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for part in PARTS:
        if part.__name__ in arguments.only:
            print(f"# {part.__doc__}", flush=True)
            part(arguments.data, arguments.seed)
