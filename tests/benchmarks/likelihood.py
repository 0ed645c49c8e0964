"""Test NLL with default settings on the standard density benchmarks."""

import numpy as np
from common import compile_kernels, load, parser, print_row, timed

import quimb_att as att

# Published test NLL: an MPS Born machine (arXiv:2510.00382), HCLT (Selvam et al.
# 2023, PMLR 206), and the best tractable model in the tables consulted.
PUBLISHED = {
    "nltcs": (6.14, 5.99, 5.99),
    "kdd": (2.17, 2.18, 2.11),
    "plants": (13.91, 14.26, 11.99),
    "jester": (55.07, 52.46, 51.29),
    "accidents": (36.60, 26.74, 26.74),
    "pumsb_star": (30.47, 23.64, 22.25),
    "dna": (82.59, 79.05, 79.05),
    "tmovie": (58.45, 50.81, 49.23),
    "cr52": (97.58, 86.26, 81.17),
    "ad": (19.03, 16.07, 13.45),
}


def fit(kind, train, valid, max_bond, max_time, seed=0):
    model = kind.from_data(train, max_bond=max_bond, seed=seed)
    return model.optimize(train, valid=valid, max_time=max_time, seed=seed)


def synthetic():
    spins = att.datasets.ising_ring(16, 20_000, seed=0)
    tn = fit(att.BornTree, spins, None, None, None)
    states = 2 * (np.arange(2**16)[:, None] >> np.arange(16) & 1) - 1
    truth = att.datasets.ising_ring_log_prob(states)
    print(f"Ising ring: KL {np.exp(truth) @ (truth - tn.log_prob(states)):.4f}")
    rng = np.random.default_rng(0)
    for name, shares in ("fair", 0.5), ("biased", rng.uniform(0.1, 0.9, 500)):
        bits = rng.random((5200, 500)) < shares
        train, test = bits[:200], bits[200:]
        product = (
            -np.log(np.where(test, train.mean(0), 1 - train.mean(0))).sum(1).mean()
        )
        nll = fit(att.BornTree, train, None, None, None).nll(test)
        print(f"200 x 500 {name} bits: {nll:.2f}, the marginals' product {product:.2f}")


def main():
    arguments = parser(__doc__)
    arguments.add_argument(
        "sets",
        nargs="*",
        default=list(PUBLISHED),
        help="also sp500, binarized_mnist or synthetic",
    )
    arguments.add_argument("--mixture", action="store_true")
    arguments.add_argument("--max-bond", type=int)
    arguments.add_argument("--max-time", type=float)
    arguments.add_argument("--seed", type=int, default=0)
    arguments.add_argument("--save", help="a folder for the trained models")
    options = arguments.parse_args()
    kind = att.BornMixture if options.mixture else att.BornTree
    compile_kernels()
    print_row("Data", "Test NLL", "Seconds", "Largest bond", "MPS", "HCLT", "Best")
    for name in options.sets:
        if name == "synthetic":
            synthetic()
            continue
        train, valid, test = load(options.data, name)
        limits = options.max_bond, options.max_time, options.seed
        model, seconds = timed(lambda: fit(kind, train, valid, *limits))  # noqa: B023
        bond = max(tree.max_bond() for tree in getattr(model, "trees", [model]))
        print_row(
            name,
            f"{model.nll(test):.3f}",
            f"{seconds:.1f}",
            bond,
            *PUBLISHED.get(name, ()),
        )
        if options.save:
            model.save(f"{options.save}/{name}.att")


if __name__ == "__main__":
    main()
