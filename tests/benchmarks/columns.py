"""Numbers and labels at full resolution, beside other ways to model them.

DATA holds ``synthesis/`` and ``tables/``. Every model has default settings.
"""

import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
from common import measured, parser, print_row, timed
from scipy import stats
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.mixture import GaussianMixture

import quimb_att as att

OWN_SPLITS = ("california", "magic", "shoppers", "adult")
FILES = {
    "mushrooms": "mushrooms.csv",
    "diamonds": "diamonds.csv.gz",
    "telco": "telco.csv",
}


def split(folder, name):
    if name in OWN_SPLITS:
        parts = (f"synthesis/{name}-{part}.csv.gz" for part in ("train", "test"))
        return [pd.read_csv(folder / part) for part in parts]
    frame = pd.read_csv(folder / "tables" / FILES[name], na_values=" ")
    frame = frame.drop(columns="customerID", errors="ignore").sample(
        frac=1, random_state=0
    )
    return frame[len(frame) // 5 :], frame[: len(frame) // 5]


def fit(data, seed, kind=att.BornTree):
    return kind.from_data(data, seed=seed).optimize(data, seed=seed, progbar=False)


def density(options):
    """Test log-likelihood above independent columns, on normal scores."""
    print_row("Data", "Gaussian mixture", "Tree", "Mixture")
    rng, seed = np.random.default_rng(0), options.seed
    for name in "magic", "california":
        parts = [p.select_dtypes("number").dropna() for p in split(options.data, name)]
        # Ties are broken at random, or a density could grow without bound on them.
        ranks = [
            np.lexsort((rng.random(len(column)), column)).argsort() + 0.5
            for column in pd.concat(parts).to_numpy().T
        ]
        scores = stats.norm.ppf(np.transpose(ranks) / len(ranks[0]))
        train, test = np.split(scores, [len(parts[0])])
        base = stats.norm.logpdf(test).sum(1).mean()
        peer, seconds = timed(lambda: GaussianMixture(40, random_state=seed).fit(train))  # noqa: B023
        cells = [f"{peer.score(test) - base:.2f} in {seconds:.1f} s"]
        for kind in att.BornTree, att.BornMixture:
            model, seconds = timed(lambda: fit(train, seed, kind))  # noqa: B023
            cells.append(f"{-model.nll(test) - base:.2f} in {seconds:.1f} s")
        print_row(name, *cells)


def taxis(options):
    """Fares far out in the tail, and each zone's borough."""
    frame = pd.read_csv(options.data / "tables/taxis.csv")
    tn = fit(frame, options.seed)
    for miles in 12, 20:
        near = frame.fare[(frame.distance - miles).abs() <= miles / 10].mean()
        fare = tn.impute({"distance": miles}, method="mean")["fare"]
        print(f"{miles} miles: {fare:.1f}, and within a tenth of that {near:.1f}")
    for end in "pickup", "dropoff":
        zone, borough = f"{end}_zone", f"{end}_borough"
        rows = frame.value_counts([zone, borough]).loc[lambda n: n >= 10].index
        pairs = rows.to_frame(index=False)
        least = np.exp(tn.log_prob(pairs, given=[zone]).min())
        print(f"{len(pairs)} {end} zones: the least probability is {least:.3f}")


ALONE = """
import pickle, sys, time
import quimb_att as att
train, test, seed = pickle.load(sys.stdin.buffer)
for rows, limits in (train[:500], {"max_sweeps": 9}), (train, {}):
    start = time.perf_counter()
    tn = att.BornTree.from_data(rows, seed=seed)
    tn.optimize(rows, seed=seed, progbar=False, **limits)
print(time.perf_counter() - start, tn.nll(test))
"""


def speed(options):
    """Default training beside another release, each in a process of its own."""
    print_row("Data", "Its seconds", "Its test NLL", "Seconds", "Test NLL", "Ratio")
    ratios = []
    for name in "adult", "magic", "california", "mushrooms", "diamonds":
        job, results = pickle.dumps((*split(options.data, name), options.seed)), []
        for path in options.beside, os.path.dirname(att.__path__[0]):
            command = [sys.executable, "-c", ALONE]
            output = subprocess.check_output(command, input=job, cwd=path)
            results += map(float, output.split())
        ratios.append(results[0] / results[2])
        print_row(name, *(f"{value:.2f}" for value in (*results, ratios[-1])))
    print(f"Geometric mean: {stats.gmean(ratios):.1f}")


def labels(options):
    """Two columns of 4,000 labels on 200,000 rows."""
    print_row("Relation", "Test NLL", "The truth's", "Seconds", "Peak (MB)")
    rng, n, count = np.random.default_rng(options.seed), 220_000, 4000
    a, names = rng.integers(count, size=n), np.array([f"x{i}" for i in range(count)])
    noise = np.where(rng.random(n) < 0.8, a, rng.integers(count, size=n))
    relations = {
        "One to one": (a, 0),
        "That, in 80% of rows": (
            noise,
            stats.entropy([0.8, 0.2]) + 0.2 * np.log(count),
        ),
        "40 groups": (a % 40 * 100 + rng.integers(100, size=n), np.log(100)),
    }
    for name, (b, entropy) in relations.items():
        frame, nll = pd.DataFrame({"a": names[a], "b": rng.permutation(names)[b]}), []
        cost = measured(
            lambda: nll.append(fit(frame[20_000:], options.seed).nll(frame[:20_000]))  # noqa: B023
        )
        figures = nll[0], np.log(count) + entropy
        print_row(name, *(f"{x:.2f}" for x in figures), *(f"{x:.0f}" for x in cost))


def by_forests(holed, seed):
    """MissForest's scheme (Stekhoven and Buehlmann 2012): four rounds of 50 trees."""
    numbers, holes = holed.select_dtypes("number").columns, holed.isna()
    filled = holed.fillna({**holed.mode().iloc[0], **holed[numbers].mean()})
    for name in [*holes.sum().sort_values().index] * 4:
        kind = RandomForestRegressor if name in numbers else RandomForestClassifier
        inputs, own = pd.get_dummies(filled.drop(columns=name)), holes[name]
        forest = kind(50, random_state=seed).fit(inputs[~own], filled[name][~own])
        filled.loc[own, name] = forest.predict(inputs[own])
    return filled


def imputation(options):
    """20% holes in 4,000 rows: RMSE in standard deviations, and labels right."""
    print_row("Data", "Forests", "Seconds", "BornTreeImputer", "Seconds")
    for name in options.tables:
        rng, seed = np.random.default_rng(options.seed), options.seed
        truth = split(options.data, name)[0].dropna().sample(4000, random_state=seed)
        numbers = truth.select_dtypes("number").columns
        truth = truth.astype({c: float if c in numbers else str for c in truth})
        holed, cells = truth.mask(rng.random(truth.shape) < 0.2), []
        for method in (
            lambda holed=holed, seed=seed: by_forests(holed, seed),
            lambda holed=holed, seed=seed: att.BornTreeImputer(
                random_state=seed
            ).fit_transform(holed),
        ):
            filled, seconds = timed(method)
            errors = (filled[numbers] - truth[numbers]) / truth[numbers].std()
            error = np.sqrt((errors**2).to_numpy()[holed[numbers].isna()].mean())
            hidden = holed.drop(columns=numbers).isna()
            right = (filled == truth)[hidden.columns].to_numpy()[hidden].mean()
            cells += [f"{error:.3f} / {right:.3f}", f"{seconds:.0f}"]
        print_row(name, *cells)


if __name__ == "__main__":
    parts = {p.__name__: p for p in (density, taxis, speed, labels, imputation)}
    arguments = parser(__doc__)
    arguments.add_argument("parts", nargs="+", choices=parts)
    arguments.add_argument("--beside", help="for speed: the folder of another release")
    arguments.add_argument("--tables", nargs="+", default=OWN_SPLITS)
    arguments.add_argument("--seed", type=int, default=0)
    chosen = arguments.parse_args()
    warm = np.random.default_rng(0).normal(size=(300, 4))
    fit(warm, 0).impute(np.where(warm > 1, np.nan, warm))
    for part in chosen.parts:
        parts[part](chosen)
