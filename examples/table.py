"""Learn a table: show how it was read, sample it, fill its holes and draw its tree.

python examples/table.py penguins.csv

With no file it uses Forina's wines, which come with scikit-learn.
"""

import argparse

import pandas as pd
from matplotlib.figure import Figure

import quimb_att as att

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("csv", nargs="?", help="a CSV file with a header")
parser.add_argument("--sep", default=",", help="its separator")
parser.add_argument("--na", nargs="*", help="its markers for a missing cell")
parser.add_argument("--ignore", nargs="*", default=[], help="columns to leave out")
parser.add_argument("--picture", default="table.png", help="where to save the tree")
options = parser.parse_args()

if options.csv:
    table = pd.read_csv(options.csv, sep=options.sep, na_values=options.na)
else:
    from sklearn.datasets import load_wine

    table = load_wine(as_frame=True).frame

table = table.sample(frac=1, random_state=0)
test, train = table[: len(table) // 5], table[len(table) // 5 :]

columns = dict.fromkeys(options.ignore, "ignore")
tn = att.BornTree.from_data(train, columns=columns, seed=0)
print(tn.schema, end="\n\n")

before = tn.nll(test)
tn.optimize(train, seed=0, progbar=False)
print(f"Test NLL: {before:.2f} before training, {tn.nll(test):.2f} after")

print("\nNew rows:", tn.sample(5, seed=0), sep="\n")

site = tn.schema.sites[0]
guesses = tn.impute(test.assign(**{site: None}), method="mode")
print(f"\nHeld-out {site!r}, hidden and then filled in from the other columns:")
print(pd.DataFrame({"true": test[site], "filled": guesses[site]}).head(8))

figure = Figure(figsize=(7, 6), layout="constrained")
tn.draw(ax=figure.subplots())
figure.savefig(options.picture, dpi=110)
print(f"\nSaved the tree to {options.picture}")
