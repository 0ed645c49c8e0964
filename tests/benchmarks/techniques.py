"""What each technique gains: the rise in validation NLL when it is taken out."""

import contextlib
from unittest import mock

import numpy as np
from common import load, parser, print_row

import quimb_att as att
from quimb_att.training import contest, schedule, stages, stream
from quimb_att.training.ridge import Ridge
from quimb_att.training.rows import Rows
from quimb_att.training.snapshot import Snapshot
from quimb_att.training.starts import product, rivals

# isort: split
import known_structure as known

penalties, joined = Ridge.penalties, product._joined


def unguided(a, b, *rest):
    noise = np.random.default_rng(a.first).standard_normal
    return joined(*(e._replace(reach=noise(e.reach.shape)) for e in (a, b)), *rest)


def nothing(*_):
    return None


PATCHES = {
    "No ridge": (Ridge, "penalties", lambda *args: 0 * penalties(*args)),
    "No search of its strength": (stages, "search_strength", nothing),
    "No pseudo-rows": (Rows, "smoothed", lambda self, *_: self),
    "No gentle sweep": (stages, "warm_up", nothing),
    "Random first directions": (product, "_joined", unguided),
    "No far moves": (product, "regraft", lambda topology, *_: topology),
    "No local moves": (stages.Trainer, "rewires", False),
    "No pruning": (stages, "prune", nothing),
    "No refinement": (stages, "refine", nothing),
    "No hidden tree": (rivals.Starts, "hidden_topology", nothing),
    "No relations": (rivals, "find_relations", lambda *_: []),
    "No classes": (contest, "_try_classes", nothing),
    "No teachers": (schedule, "train_teachers", nothing),
    "Copies believed": (stream, "without_copies", lambda rows, _: rows),
    "The start may not stay": (Snapshot, "safely_beats", lambda *_: True),
}


def few_links(rows, rng):
    """100 independent bits, and noisy copies of five of them."""
    bits = rng.integers(2, size=(rows, 100))
    return np.c_[bits, bits[:, :5] ^ (rng.random((rows, 5)) < 0.02)]


def generated(rng):
    """Training rows, no validation rows for the run, and rows to score on."""
    holed = known.noisy_copy(5000, rng).astype(float)
    holed[rng.random(5000) < 0.98, 1] = np.nan
    ring = att.datasets.ising_ring(32, 10_000, seed=rng)
    pairs = {
        "twice": (
            np.tile(known.four_kinds(300, rng), (2, 1)),
            known.four_kinds(5000, rng),
        ),
        "20 rows": np.split(rng.integers(2, size=(5020, 20)), [20]),
        "holes": (holed, known.noisy_copy(5000, rng)),
        "toric": np.split(known.toric_code(10_000, rng), 2),
        "classes": np.split(known.many_classes(5120, rng), 2),
        "hidden": np.split(known.hidden_tree(64, 4000, rng)[0], [1000]),
        "ring": np.split(ring, 2),
        "60 rows": np.split(att.datasets.ising_ring(12, 5060, 0.7, seed=rng), [60]),
        "few links": np.split(few_links(5400, rng), [400]),
    }
    return {name: (train, None, test) for name, (train, test) in pairs.items()}


def score(rows, patch=None):
    train, valid, scored = rows
    with mock.patch.object(*patch) if patch else contextlib.nullcontext():
        tn = att.BornTree.from_data(train, seed=0)
        return tn.optimize(train, valid=valid, seed=0).nll(scored)


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("sets", nargs="*", default=["dna", "accidents"])
    arguments.add_argument("--only", nargs="+", choices=PATCHES, default=PATCHES)
    options = arguments.parse_args()
    tables = {name: load(options.data, name) for name in options.sets}
    tables = {name: (train, valid, valid) for name, (train, valid, _) in tables.items()}
    tables |= generated(np.random.default_rng(0))
    print_row("Variant", *tables)
    defaults = np.array([score(rows) for rows in tables.values()])
    print_row("Default", *(f"{nll:.2f}" for nll in defaults))
    for name in options.only:
        rises = [score(rows, PATCHES[name]) for rows in tables.values()] - defaults
        print_row(name, *(f"{rise:+.2f}" for rise in rises))
