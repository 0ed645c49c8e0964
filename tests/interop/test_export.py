"""Bipartitions, graphs, Newick text and distances from the centre."""

import re

import networkx as nx
import pytest
from dense_trees import rough_tree

from quimb_att.interop.export import (
    bipartitions,
    centre_distances,
    to_networkx,
    to_newick,
)

TREES = [(n, "random") for n in (1, 2, 3, 4, 5, 12, 31)] + [(8, "chain"), (9, "chain")]


def graph_from_indices(tn):
    graph = nx.Graph()
    for ind, tids in tn.ind_map.items():
        ends = [("tensor", tid) for tid in tids]
        if len(ends) == 1:
            ends.append(int(ind[1:]))
        graph.add_edge(*ends, ind=ind)
    return graph


def parse_newick(text):
    """Each closed group's names and branch length, and all the names."""
    tokens = re.findall(r"'(?:[^']|'')*'|:[^,();]+|[^,();:']+|[,();]", text)
    assert "".join(tokens) == text and tokens[-1] == ";"
    stack, groups = [[]], []
    for token in tokens[:-1]:
        if token == "(":
            stack.append([])
        elif token == ")":
            groups.append([set(stack[-1]), None])
            stack[-2] += stack[-1]
            stack.pop()
        elif token[0] == ":":
            groups[-1][1] = float(token[1:])
        elif token[0] == "'":
            stack[-1].append(token[1:-1].replace("''", "'"))
        elif token != ",":
            stack[-1].append(token.replace("_", " "))
    return groups[:-1], stack[0]


@pytest.mark.parametrize(("n", "structure"), TREES)
def test_exports_agree_with_the_network(n, structure):
    tn = rough_tree([2] * n, structure=structure, seed=n)
    truth = graph_from_indices(tn)
    values = {bond: 1.0 + k for k, bond in enumerate(tn.inner_inds())}
    cuts = {}
    for a, b, ind in truth.edges(data="ind"):
        if ind in values:
            cut = nx.restricted_view(truth, [], [(a, b)])
            side = nx.node_connected_component(cut, 0) & set(tn.sites)
            cuts[ind] = (side, set(tn.sites) - side)
    assert bipartitions(tn) == cuts

    graph = to_networkx(tn, values)
    assert nx.is_tree(graph)
    assert {
        d["ind"]: d["bmi"] for *_, d in graph.edges(data=True) if "bmi" in d
    } == values
    for site in tn.sites:
        assert graph.nodes[site]["kind"] == "site"
        assert nx.shortest_path_length(graph, 0, site) == nx.shortest_path_length(
            truth, 0, site
        )

    groups, names = parse_newick(to_newick(tn, values))
    assert sorted(map(int, names)) == list(tn.sites)
    assert len(groups) == len(values)
    for side, length in groups:
        assert set(map(int, side)) in cuts[tn.inner_inds()[int(length) - 1]]

    centres = nx.barycenter(truth.subgraph(set(truth) - set(tn.sites)))
    distances = nx.multi_source_dijkstra_path_length(truth, set(centres))
    assert centre_distances(tn) == {site: distances[site] for site in tn.sites}


def test_awkward_names_survive():
    sites = ["it's", "a_b", "cost ($)", "[x]: y, z;", "T0", "ü", ""]
    tn = rough_tree([2] * len(sites), sites=sites)
    assert sorted(parse_newick(to_newick(tn))[1]) == sorted(sites)
    graph = to_networkx(tn)
    assert {node for node, degree in graph.degree if degree == 1} == set(sites)
    with pytest.raises(ValueError, match="no bonds named"):
        to_newick(tn, {"nowhere": 1.0})


def test_a_deep_chain_needs_no_recursion():
    tn = rough_tree([2] * 5000, 1, structure="chain")
    assert to_newick(tn).count("(") == 4998
    assert max(centre_distances(tn).values()) == 2499
    cuts = bipartitions(tn)
    left, right = cuts[next(iter(cuts))]
    assert len(cuts) == 4997
    assert (left, right) == (set(range(len(left))), set(range(len(left), 5000)))
