"""What each technique gains: the rise in validation NLL when it is taken out."""

import contextlib
from unittest import mock

import numpy as np
from common import load, parser, print_row

import quimb_att as att
from quimb_att.training import couplings, schedule, start
from quimb_att.training.ridge import Ridge
from quimb_att.training.rows import Rows

penalties, joined = Ridge.penalties, start._joined


def unguided(a, b, *rest):
    noise = np.random.default_rng(a.first).standard_normal
    return joined(*(e._replace(reach=noise(e.reach.shape)) for e in (a, b)), *rest)


RANDOM = {"structure": "random"}
VARIANTS = {
    "No ridge": {"patch": (Ridge, "penalties", lambda *args: 0 * penalties(*args))},
    "No search of its strength": {"patch": (schedule, "_search_strength", mock.Mock())},
    "Bonds capped at 4": {"start": {"max_bond": 4}},
    "Bonds capped at 16": {"start": {"max_bond": 16}},
    "Real tensors": {"start": {"dtype": "float64"}},
    "No pseudo-rows": {"patch": (Rows, "smoothed", lambda self, *_: self)},
    "Plain correlations, 64 a column": {"patch": (couplings, "_MOST_INVERTED", 0)},
    "Random first directions": {"patch": (start, "_joined", unguided)},
    "No pruning": {"patch": (schedule, "_prune", mock.Mock())},
    "No refinement": {"patch": (schedule, "_refine", mock.Mock())},
    "No rewiring": {"train": {"rewire": False}},
    "Random start": {"start": RANDOM},
    "Random start, no restart": {"start": RANDOM, "train": {"restart": False}},
    "Random start, no restart or annealing": {
        "start": RANDOM,
        "train": {"restart": False},
        "patch": (schedule, "_FAR_ANNEALING", (0.0, 20)),
    },
}


def score(rows, variant):
    train, valid, _ = rows
    patch = variant.get("patch")
    with mock.patch.object(*patch) if patch else contextlib.nullcontext():
        tn = att.BornTree.from_data(train, seed=0, **variant.get("start", {}))
        tn.optimize(train, valid=valid, seed=0, **variant.get("train", {}))
    return tn.nll(valid)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("sets", nargs="*", default=["dna", "jester", "accidents"])
    options = arguments.parse_args()
    tables = [load(options.data, name) for name in options.sets]
    print_row("Variant", *options.sets)
    defaults = np.array([score(rows, {}) for rows in tables])
    print_row("Default", *(f"{nll:.2f}" for nll in defaults))
    for name, variant in VARIANTS.items():
        rises = [score(rows, variant) for rows in tables] - defaults
        print_row(name, *(f"{rise:+.2f}" for rise in rises))
