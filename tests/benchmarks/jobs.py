"""Synthetic rows, outliers, prediction and the likeliest rows, beside their peers.

DATA holds ``synthesis/``, ``tables/``, ``outliers/`` and ``debd/plants.npz``. Every
model has default settings. ``synthesis`` needs xgboost, as its detector.
"""

import numpy as np
import pandas as pd
from columns import OWN_SPLITS, split
from common import load, parser, print_row, timed
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    IsolationForest,
)
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import NearestNeighbors

import quimb_att as att

CLASSES = {"adult": "income", "shoppers": "Revenue", "magic": "class", "telco": "Churn"}
NUMBERS = {"california": "median_house_value", "diamonds": "price"}


def one_hot(*frames):
    return pd.get_dummies(pd.concat(frames), dtype=float).to_numpy(float)


def detection(real, fake):
    from xgboost import XGBClassifier

    is_real = np.arange(len(real) + len(fake)) < len(real)
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    areas = cross_val_score(
        XGBClassifier(), one_hot(real, fake), is_real, cv=folds, scoring="roc_auc"
    )
    return min(1, 2 * (1 - areas.mean()))


def closeness(half, other, fake):
    """The share of ``fake`` nearer to ``half``, in L1 on columns scaled to [0, 1]."""
    x = one_hot(half, other, fake)
    x = np.nan_to_num((x - np.nanmin(x, 0)) / (np.nanmax(x, 0) - np.nanmin(x, 0)))
    *reals, probes = np.split(x, np.cumsum([len(half), len(other)]))
    own, far = (
        NearestNeighbors(n_neighbors=1, p=1).fit(real).kneighbors(probes)[0]
        for real in reals
    )
    return np.mean((own < far) + (own == far) / 2)


def synthesis(options):
    print_row("Data", "Detection score", "Seconds", "Rows a second", "Closeness")
    for name in OWN_SPLITS:
        real = split(options.data, name)[0].sample(frac=1, random_state=0)
        model = att.BornTreeSynthesizer(random_state=options.seed)
        seconds = timed(lambda: model.fit(real))[1]  # noqa: B023
        fake, drawing = timed(lambda: model.sample(len(real)))  # noqa: B023
        half, other = real[: len(real) // 2], real[-(len(real) // 2) :]
        near = closeness(half, other, model.fit(half).sample(4000))
        cells = f"{seconds:.0f}", f"{len(real) / drawing:,.0f}", f"{near:.3f}"
        print_row(name, f"{detection(real, fake):.3f}", *cells)


def rules(options):
    """Files as ``read_csv`` gives them, with their ids left in."""
    for name in "taxis", "telco", "planets":
        real = pd.read_csv(options.data / f"tables/{name}.csv")
        model = att.BornTreeSynthesizer(random_state=options.seed)
        fake, seconds = timed(lambda: model.fit(real).sample(len(real)))  # noqa: B023
        gap = abs(fake.isna().mean() - (real.isna() | (real == " ")).mean()).max()
        print(
            f"{name}: {seconds:.0f} s, {len(model.rules_)} rules, holes off {gap:.1%}"
        )
        for rows in (real, fake) * (name == "taxis"):
            time = pd.to_datetime(rows.dropoff) - pd.to_datetime(rows.pickup)
            rest = (rows.total - rows.fare - rows.tip - rows.tolls).round(9)
            amounts = rows[["fare", "tip", "tolls", "total"]]
            print(
                f"  shortest {time.min().total_seconds():.0f} s, median "
                f"{time.median().total_seconds():.0f} s, least remainder {rest.min()}, "
                f"in cents: {amounts.equals(amounts.round(2))}"
            )


def outliers(options):
    print_row("Data", "5 neighbours", "Isolation forest", "Ours", "Seconds")
    areas = []
    for path in sorted((options.data / "outliers").glob("*.npz")):
        train, test, truth = map(np.load(path).get, ("train", "test", "outlier"))
        scale = train.std(0) + (train.std(0) == 0)
        near = NearestNeighbors().fit(train / scale).kneighbors(test / scale)[0].mean(1)
        forest = IsolationForest(random_state=options.seed).fit(train)
        model = att.BornTreeOutlierDetector(random_state=options.seed)
        seconds = timed(lambda: model.fit(train))[1]  # noqa: B023
        scores = near, -forest.score_samples(test), -model.score_samples(test)
        areas.append([roc_auc_score(truth, score) for score in scores])
        print_row(path.stem, *(f"{a:.3f}" for a in areas[-1]), f"{seconds:.0f}")
    print_row("Mean", *(f"{a:.3f}" for a in np.mean(areas, 0)), "")


def explanations(options):
    """Swap one cell of each test row. Count the rows that are flagged only then."""
    print_row("Data", "Rows", "The cell is among the first two")
    for name in (*OWN_SPLITS, "telco"):
        train, test = split(options.data, name)
        model = att.BornTreeOutlierDetector(random_state=options.seed).fit(train)
        rng = np.random.default_rng(options.seed)
        test, donors = (
            test.sample(10_000, replace=True, random_state=rng, ignore_index=True)
            for _ in range(2)
        )
        chosen = rng.integers(test.shape[1], size=len(test))
        swapped = test.mask(chosen[:, None] == np.arange(test.shape[1]), donors)
        strange = (model.predict(test) > 0) & (model.predict(swapped) < 0)
        lines = model.explain(swapped[strange], top=2)
        hits = (lines["column"] == test.columns[chosen[lines.index]]).sum()
        print_row(name, strange.sum(), f"{hits / strange.sum():.1%}")


def prediction(options):
    """The error rate or RMSE, on whole rows and with 30% of the features hidden."""
    print_row(
        "Data", "Boosting", "Ours", "Hidden: boosting", "Ours", "Seconds", "Cover"
    )
    ratios = []
    for name, target in (CLASSES | NUMBERS).items():
        parts = split(options.data, name)
        both = pd.concat(parts)
        y, n = both.pop(target), len(parts[0])
        both = both.astype(dict.fromkeys(both.select_dtypes(["number", bool]), float))
        both = both.astype(
            dict.fromkeys(both.select_dtypes(exclude="number"), "category")
        )
        train, test, truth = both[:n], both[n:], y[n:].to_numpy()
        hidden = test.mask(np.random.default_rng(0).random(test.shape) < 0.3)
        kinds = (HistGradientBoostingClassifier, att.BornTreeClassifier)
        if name in NUMBERS:
            kinds = (HistGradientBoostingRegressor, att.BornTreeRegressor)
        peer, model = (kind(random_state=options.seed) for kind in kinds)
        peer.fit(train, y[:n])
        seconds = timed(lambda: model.fit(train, y[:n]))[1]  # noqa: B023
        guesses = [m.predict(rows) for rows in (test, hidden) for m in (peer, model)]
        errors, cover = [np.mean(guess != truth) for guess in guesses], ""
        if name in NUMBERS:
            errors = [np.mean((guess - truth) ** 2) ** 0.5 for guess in guesses]
            ends = (model.predict_quantiles(x, [0.05, 0.95]).T for x in (test, hidden))
            cover = ", ".join(
                f"{((a <= truth) & (truth <= b)).mean():.1%}" for a, b in ends
            )
        ratios.append([errors[1] / errors[0], errors[3] / errors[2]])
        print_row(name, *(f"{e:.5g}" for e in errors), f"{seconds:.0f}", cover)
    print("Mean ratios, whole and hidden: {:.2f}, {:.2f}".format(*np.mean(ratios, 0)))


def likeliest(options):
    train, valid, _ = load(options.data, "plants")
    tn = att.BornTree.from_data(train, seed=options.seed)
    tn.optimize(train, valid=valid, seed=options.seed, progbar=False).most_probable()
    print(f"plants, the top 10: {timed(lambda: tn.most_probable(10))[1]:.2f} s")


if __name__ == "__main__":
    jobs = synthesis, rules, outliers, explanations, prediction, likeliest
    parts = {part.__name__: part for part in jobs}
    arguments = parser(__doc__)
    arguments.add_argument("parts", nargs="+", choices=parts)
    arguments.add_argument("--seed", type=int, default=0)
    chosen = arguments.parse_args()
    warm = np.random.default_rng(0).normal(size=(300, 4))
    att.BornTreeOutlierDetector(n_trees=1).fit(warm)
    for part in chosen.parts:
        parts[part](chosen)
