"""The kinds of index. Each is a `Structure`: rows in, rows out, with no ids and no files."""

from nearish.kinds.base import Structure
from nearish.kinds.diskann import DiskGraph
from nearish.kinds.exact import Exact
from nearish.kinds.graph import Graph
from nearish.kinds.hnsw import Hnsw
from nearish.kinds.ivf import Ivf
from nearish.kinds.lsh import Lsh
from nearish.kinds.pq import IvfPq, Pq
from nearish.kinds.vamana import Vamana

KINDS: dict[str, type[Structure]] = {
    "exact": Exact,
    "graph": Graph,
    "diskann": DiskGraph,
    "hnsw": Hnsw,
    "vamana": Vamana,
    "ivf": Ivf,
    "ivfpq": IvfPq,
    "pq": Pq,
    "lsh": Lsh,
}
