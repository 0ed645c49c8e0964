"""A phylogeny from aligned DNA: each species is a site, each position a row.

With no files it simulates evolution on a random tree. For the full setting give
a FASTA alignment and a Newick file of the tree to compare with.
"""

import argparse
import itertools
import re
from pathlib import Path

import numpy as np

import quimb_att as att

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("fasta", nargs="?", type=Path)
parser.add_argument("newick", nargs="?", type=Path)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--picture", default="phylogeny.png")
options = parser.parse_args()


def read(fasta, newick):
    """Names, bases with NaN for gaps, and the reference tree's clades."""
    records = [record.split() for record in fasta.read_text().split(">")[1:]]
    names = [record[0] for record in records]
    letters = np.array([list("".join(record[1:]).upper()) for record in records]).T
    bases = np.select([letters == base for base in "ACGT"], range(4), np.nan)
    clades, open_clades = [], [set()]
    for token in re.findall(r"[()]|[^(),;\s]+", newick.read_text()):
        if token == "(":
            open_clades.append(set())
        elif token == ")":
            clades.append(open_clades.pop())
            open_clades[-1] |= clades[-1]
        elif token in names:
            open_clades[-1].add(names.index(token))
    return names, bases, clades


def simulate(n, length, rng):
    lineages = [(rng.permutation(n), rng.integers(4, size=length))]
    bases, clades = np.empty((length, n)), []
    for members, inherited in lineages:
        own = np.where(
            rng.random(length) < 0.08, rng.integers(4, size=length), inherited
        )
        bases[:, members] = own[:, None]
        clades.append(set(members.tolist()))
        if len(members) > 1:
            lineages += [
                (part, own)
                for part in np.split(members, [rng.integers(1, len(members))])
            ]
    return [f"species {i}" for i in range(n)], bases, clades


def neighbour_joining(bases):
    """The clades of Saitou and Nei's method, on Jukes-Cantor distances."""
    n = bases.shape[1]
    distances = np.zeros((n, n))
    for a, b in itertools.combinations(range(n), 2):
        gaps = np.abs(bases[:, a] - bases[:, b])
        differing = np.mean(gaps[~np.isnan(gaps)] > 0)
        distances[a, b] = distances[b, a] = -0.75 * np.log(1 - differing / 0.75)
    groups, clades = [{i} for i in range(n)], []
    while len(groups) > 3:
        sums = distances.sum(0)
        scores = (len(groups) - 2) * distances - sums - sums[:, None]
        np.fill_diagonal(scores, np.inf)
        a, b = sorted(np.unravel_index(scores.argmin(), scores.shape))
        distances[a] = distances[:, a] = (
            distances[a] + distances[b] - distances[a, b]
        ) / 2
        distances = np.delete(np.delete(distances, b, 0), b, 1)
        groups[a] = groups[a] | groups.pop(b)
        clades.append(groups[a])
    return clades


def splits(clades, n):
    """Each inner cut once, as its side without site 0."""
    sides = (set(range(n)) - set(c) if 0 in c else c for c in clades)
    return {frozenset(side) for side in sides if 1 < len(side) < n - 1}


if options.fasta:
    names, bases, reference = read(options.fasta, options.newick)
else:
    names, bases, reference = simulate(12, 1500, np.random.default_rng(0))
tn = att.BornTree.from_data(bases, columns=4, seed=options.seed)
tn.optimize(bases, seed=options.seed)
n, learned = len(names), [cut[0] for cut in tn.bipartitions().values()]
for method, clades in (
    ("Born tree", learned),
    ("Neighbour joining", neighbour_joining(bases)),
):
    distance = len(splits(clades, n) ^ splits(reference, n))
    print(f"{method}: Robinson-Foulds distance {distance}, of at most {2 * (n - 3)}")
tn.draw(data=bases, labels=names, return_fig=True).savefig(options.picture, dpi=100)
