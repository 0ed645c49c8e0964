"""Default training on generated rows: true structure, and untidy or few rows."""

import argparse

import numpy as np
from common import compile_kernels, print_row, timed

import quimb_att as att

# isort: split
import known_structure as known


def fit(data, seed, structure="mutual_info", **options):
    tn = att.BornTree.from_data(data, structure=structure, seed=seed)
    return tn.optimize(data, seed=seed, **options)


def hidden(seeds):
    """Of 61 true splits. The last two are of the splits with support 0.95 or more."""
    print_row("Shape", "Rows", "Ours", "Joining", "Worst gap", "True", "Of the true")
    for balanced in False, True:
        for rows in 1000, 10_000:
            table = []
            for seed in range(seeds):
                data, truth, _ = known.hidden_tree(64, rows, seed, balanced)
                tn = fit(data, seed)
                support, cuts = tn.bond_support(data, seed=seed), tn.bipartitions()
                sure = known.splits(
                    [cuts[b][0] for b in cuts if support[b] >= 0.95], 64
                )
                found = known.splits_of(tn), known.neighbour_joining(data), sure
                table.append([*(len(own & truth) for own in found), len(sure)])
            ours, joined, right, sure = np.array(table).T
            print_row(
                "Balanced" if balanced else "Random",
                f"{rows:,}",
                f"{ours.mean():.1f}",
                f"{joined.mean():.1f}",
                f"{(ours - joined).min():+d}",
                f"{right.sum() / sure.sum():.1%}",
                f"{right.mean() / 61:.0%}",
            )


def polytrees(seeds):
    networks = [known.polytree(24, 10_000, seed) for seed in range(4 * seeds)]
    whole = [cuts <= known.splits_of(fit(x, i)) for i, (x, cuts) in enumerate(networks)]
    print(f"Polytrees with every cut found: {sum(whole)} of {len(whole)}")


def given(seeds):
    """Means over the seeds."""
    print_row("Rows", "Start", "Time over the default's", "NLL", "With rewire=False")
    for name, start in ("tree", "true"), ("tree", "chain"), ("ring", "chain"):
        table = []
        for seed in range(max(1, seeds // 3)):
            data, _, nested = known.hidden_tree(64, 15_000, seed)
            if name == "ring":
                data = att.datasets.ising_ring(32, 15_000, seed=seed)
            train, test = data[:10_000], data[10_000:]
            own = nested if start == "true" else start
            tn, seconds = timed(lambda: fit(train, seed, own))  # noqa: B023
            default = timed(lambda: fit(train, seed))[1]  # noqa: B023
            fixed = fit(train, seed, own, rewire=False)
            table.append([seconds / default, tn.nll(test), fixed.nll(test)])
        print_row(name, start, *(f"{value:.3f}" for value in np.mean(table, 0)))


def untidy(seeds):
    """The worst test NLL over the start's, and over that of the complete rows alone."""
    kinds = (
        lambda rows, rng: known.four_kinds(rows, rng)[:, :12],
        lambda rows, rng: (att.datasets.ising_ring(10, rows, 0.7, seed=rng) + 1) // 2,
        lambda rows, rng: rng.integers(2, size=(rows, 8)),
        lambda rows, rng: (
            rng.integers(2, size=(rows, 1)) + rng.integers(4, size=(rows, 5))
        ),
    )
    print_row("Rows", "Runs", "Over the start", "Where", "Over complete rows")
    for rows in 5, 15, 50, 150, 500, 5000:
        ratios, dropped = [], [0.0]
        for seed in range(seeds):
            for how in known.UNTIDY:
                rng = np.random.default_rng([seed, rows, len(how)])
                train, test = np.split(kinds[seed % 4](rows + 4000, rng), [rows])
                data, options = known.untidy(train, how, rng)
                options, states = options | {"seed": seed}, int(test.max()) + 1
                tn = att.BornTree.from_data(data, columns=states, **options)
                start = tn.nll(test)
                nll = tn.optimize(data, **options).nll(test)
                ratios.append((nll / start, how))
                if 0 < len(whole := data[~np.isnan(data).any(1)]) < len(data):
                    other = att.BornTree.from_data(whole, columns=states, **options)
                    dropped.append(nll / other.optimize(whole, **options).nll(test))
        worst, how = max(ratios)
        print_row(rows, len(ratios), f"{worst:.3f}", how, f"{max(dropped):.3f}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (hidden, polytrees, given, untidy)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    compile_kernels()
    for name in options.parts:
        parts[name](options.seeds)
