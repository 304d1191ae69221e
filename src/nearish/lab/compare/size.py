"""Part 1: how many nodes and edges a graph has, and which nodes a walk cannot reach."""

import numpy as np

from nearish.lab.compare.lists import Lists, ratio, spread
from nearish.lab.compare.pair import Facts
from nearish.memory import Array


def size(lists: Lists, nodes: Array, start: int) -> Facts:
    """Of the lists of `nodes`. Whether they can be reached, and by how many edges, is a matter of the whole graph."""
    in_degrees = np.zeros(len(lists.targets) + 1, np.int64)
    np.add.at(in_degrees, lists.targets, 1)
    destinations = np.zeros(len(lists.targets) + 1, bool)
    destinations[lists.targets[nodes]] = True
    sources, edges = int(np.count_nonzero(lists.degrees[nodes])), int(lists.degrees[nodes].sum())
    return {
        "nodes": len(nodes),
        "sources": sources,
        "edges": edges,
        "destinations": int(destinations[:-1].sum()),
        "mean_degree": ratio(edges, sources),
        "unreachable": int((~lists.reachable(nodes, start)).sum()),
        "in_degree": spread(in_degrees[nodes]) | {"zero": int((in_degrees[nodes] == 0).sum())},
    }
