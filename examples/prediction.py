"""Predict a number with 90% intervals, from whole rows and from rows with holes.

python examples/prediction.py penguins.csv body_mass_g

With no file it uses the diabetes patients of Efron et al., who come with scikit-learn.
"""

import argparse

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from sklearn.datasets import load_diabetes

import quimb_att as att

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("csv", nargs="?", help="a CSV file with a header")
parser.add_argument("target", nargs="?", default="target", help="the column to predict")
parser.add_argument("--picture", default="prediction.png")
options = parser.parse_args()

if options.csv:
    table = pd.read_csv(options.csv).dropna(subset=options.target)
else:
    table = load_diabetes(as_frame=True).frame[["bmi", "bp", "s5", "target"]]

test = table.sample(frac=0.25, random_state=0)
train = table.drop(test.index)
truth, y = test.pop(options.target).to_numpy(), train.pop(options.target)
model = att.BornTreeRegressor(random_state=0).fit(train, y)

hidden = test.mask(np.random.default_rng(0).random(test.shape) < 0.5)
figure = Figure(figsize=(10.5, 4), layout="constrained")
axes = figure.subplots(1, 2, sharex=True, sharey=True)
cases = {"Whole rows": test, "Half the features hidden": hidden}
for ax, (name, rows) in zip(axes, cases.items(), strict=True):
    low, middle, high = model.predict_quantiles(rows, [0.05, 0.5, 0.95]).T
    error = np.sqrt(np.mean((model.predict(rows) - truth) ** 2))
    inside = np.mean((low <= truth) & (truth <= high))
    print(title := f"{name}: RMSE {error:.4g}, {inside:.0%} covered")
    bars = [(middle - low)[:150], (high - middle)[:150]]
    ax.errorbar(truth[:150], middle[:150], bars, fmt="o", ms=3, elinewidth=0.5)
    ax.axline((y.mean(), y.mean()), slope=1, color="grey", linewidth=0.8)
    ax.set(title=title, xlabel="True value")
axes[0].set_ylabel("Median, and 90% interval")
figure.savefig(options.picture, dpi=90)
