"""Compare every marginal of some Bayesian networks with pgmpy's."""

import argparse
import time
from pathlib import Path

import numpy as np
from pgmpy.inference import VariableElimination
from pgmpy.readwrite import BIFReader

from quimb_att.gtn import FactorGraph


def largest_difference(model, graph, given):
    peer = VariableElimination(model)
    return max(
        np.abs(table - peer.query([name], given, show_progress=False).values).max()
        for name, table in graph.marginals(given=given).items()
        if name not in given
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of .bif files")
    args = parser.parse_args()

    print("| Network | Variables | No evidence | Three leaves given | CPU seconds |")
    print("|---|--:|--:|--:|--:|")
    worst = 0.0
    for path in sorted(args.data.glob("*.bif")):
        model = BIFReader(str(path)).get_model()
        graph = FactorGraph.from_pgmpy(model)
        start = time.process_time()
        graph.marginals()
        spent = time.process_time() - start
        given = {name: graph.states[name][0] for name in sorted(model.get_leaves())[:3]}
        errors = [largest_difference(model, graph, g) for g in ({}, given)]
        worst = max(worst, *errors)
        print(
            f"| {path.stem} | {len(graph.variables)} | {errors[0]:.0e} "
            f"| {errors[1]:.0e} | {spent:.2f} |"
        )
    # Some published tables sum to 1 only to seven digits.
    raise SystemExit(int(worst > 1e-6))


if __name__ == "__main__":
    main()
