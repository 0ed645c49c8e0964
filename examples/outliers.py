"""Search a table for its strangest rows, and say what is strange in each.

python examples/outliers.py penguins.csv

With no file it uses Fisher's irises, which come with scikit-learn. One row is given
another's value in one cell first, so that there is something to find.
"""

import argparse

import pandas as pd
from matplotlib.figure import Figure
from sklearn.datasets import load_iris

import quimb_att as att

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("csv", nargs="?", help="a CSV file with a header")
parser.add_argument("--picture", default="outliers.png")
options = parser.parse_args()

table = pd.read_csv(options.csv) if options.csv else load_iris(as_frame=True).frame
numbers = table.select_dtypes("float").columns
spoilt = numbers[table[numbers].corr().abs().sum().argmax()]
table.loc[table[spoilt].idxmin(), spoilt] = table[spoilt].quantile(0.9)
print(f"Changed {spoilt!r} in one row")

detector = att.BornTreeOutlierDetector(contamination=0.02, random_state=0).fit(table)
scores = pd.Series(detector.score_samples(table), table.index)
flagged = scores[scores < detector.offset_].sort_values().index
print(detector.explain(table.loc[flagged[:10]], top=2))

partner = table[numbers].corr()[spoilt].abs().drop(spoilt).idxmax()
figure = Figure(figsize=(6, 4), layout="constrained")
ax = figure.subplots()
dots = ax.scatter(table[partner], table[spoilt], 14, scores.clip(-5), cmap="viridis")
ax.scatter(*table.loc[flagged, [partner, spoilt]].T.values, 110, "none", edgecolor="r")
ax.set_xlabel(partner, parse_math=False)
ax.set_ylabel(spoilt, parse_math=False)
figure.colorbar(dots, label="Score (outliers are ringed)")
figure.savefig(options.picture, dpi=100)
