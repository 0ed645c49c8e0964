"""Make a synthetic table: list its rules, sample it, and compare it with real rows.

python examples/synthesis.py taxis.csv

With no file it uses the tumours of Wolberg, Street and Mangasarian, which come with
scikit-learn.
"""

import argparse

import pandas as pd
from sklearn.datasets import load_breast_cancer

import quimb_att as att

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("csv", nargs="?", help="a CSV file with a header")
parser.add_argument("--picture", default="synthesis.png")
options = parser.parse_args()

if options.csv:
    table = pd.read_csv(options.csv)
else:
    table = load_breast_cancer(as_frame=True).frame.filter(regex="(n|t) texture|target")

held_out = table.sample(frac=0.3, random_state=0)
model = att.BornTreeSynthesizer(random_state=0).fit(table.drop(held_out.index))
print("Ids:", model.ids_)
print(model.sample(5), end="\n\n")

report = model.report(held_out)
print(report)
report.draw().savefig(options.picture, dpi=80)
