"""The other libraries: how each builds on every core, saves, loads and searches on one thread."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.sets import Dataset, K
from nearish.jobs import cores
from nearish.lab.timing import Searcher

BEAMS = [10, 14, 20, 28, 40, 56, 80, 112, 160, 224, 320, 448, 640, 900, 1300, 2000, 3000]
PROBES = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048, 3072]
ADD_BATCH = 1000


def list_count(data: Dataset) -> int:
    return 1 << round(np.log2(1.5 * len(data.vectors) ** 0.5))


def probe_ladders(lists: int, reranks: tuple[int, ...]) -> list[list[tuple[int, int]]]:
    probes = [*(count for count in PROBES if count < lists), lists]
    return [[(count, rerank) for count in probes] for rerank in reranks]


class Peer(ABC):
    """One library with one choice of build settings."""

    package: str

    @abstractmethod
    def build(self, data: Dataset) -> Any: ...

    @abstractmethod
    def searcher(self, index: Any, data: Dataset) -> Searcher: ...


class SavedPeer(Peer):
    """A peer whose index is kept between runs. Its repr names the settings that the index was built with."""

    def save(self, index: Any, path: Path) -> None:
        index.save(str(path))

    @abstractmethod
    def load(self, path: Path) -> Any: ...


@dataclass
class SymphonyQG(SavedPeer):
    package = "rabitqlib"
    degree: int
    bits: int = 32

    def build(self, data: Dataset) -> Any:
        from rabitqlib import SymqgIndex

        index = SymqgIndex(data.dim, nbits=self.bits, max_degree=self.degree, metric=data.space, seed=0)
        index.add(data.vectors, num_threads=cores())
        return index

    def load(self, path: Path) -> Any:
        from rabitqlib import SymqgIndex

        return SymqgIndex.load(path)

    def searcher(self, index: Any, data: Dataset) -> Searcher:
        return Searcher([BEAMS], lambda queries, beam: index.search(queries, K, beam)[0])


@dataclass
class RabitqIvf(SavedPeer):
    package = "rabitqlib"

    def build(self, data: Dataset) -> Any:
        from rabitqlib import IvfIndex

        index = IvfIndex(data.dim, 2 * list_count(data), nbits=32, metric=data.space, seed=0)
        index.add(data.vectors, num_threads=cores())
        return index

    def load(self, path: Path) -> Any:
        from rabitqlib import IvfIndex

        return IvfIndex.load(path)

    def searcher(self, index: Any, data: Dataset) -> Searcher:
        ladders = probe_ladders(index.num_clusters, (K,))
        return Searcher(ladders, lambda queries, setting: index.search(queries, K, setting[0])[0])


@dataclass
class Scann(SavedPeer):
    package = "scann"

    def build(self, data: Dataset) -> Any:
        from scann import scann_ops_pybind

        distance, threshold = ("squared_l2", float("nan")) if data.space == "l2" else ("dot_product", 0.2)
        sample = min(len(data.vectors), 150_000)
        return (
            scann_ops_pybind.builder(data.vectors, K, distance)
            .tree(list_count(data), 1, training_sample_size=sample, quantize_centroids=True)
            .score_ah(2, anisotropic_quantization_threshold=threshold)
            .reorder(K)
            .set_n_training_threads(cores())
            .build()
        )

    def save(self, index: Any, path: Path) -> None:
        path.mkdir(exist_ok=True)
        index.serialize(str(path), relative_path=True)

    def load(self, path: Path) -> Any:
        from scann import scann_ops_pybind

        return scann_ops_pybind.load_searcher(str(path))

    def searcher(self, index: Any, data: Dataset) -> Searcher:
        return Searcher(
            probe_ladders(list_count(data), (25, 60, 200)),
            lambda queries, setting: index.search_batched(queries, K, setting[1], setting[0])[0],
            lambda query, setting: index.search(query, K, setting[1], setting[0])[0],
        )


@dataclass
class Lorann(Peer):
    package = "lorann"
    rank: int

    def build(self, data: Dataset) -> Any:
        import lorann

        distance, reduced = (lorann.L2, 128) if data.space == "l2" else (lorann.IP, 256)
        reduced = None if data.dim < 200 or self.rank > 32 else reduced
        index = lorann.LorannIndex(data.vectors, list_count(data), reduced, rank=self.rank, distance=distance)
        index.build(n_threads=cores(), training_queries=data.learn)
        return index

    def searcher(self, index: Any, data: Dataset) -> Searcher:
        def search(queries: np.ndarray, setting: tuple[int, int]) -> np.ndarray:
            return index.search(queries, K, *setting, n_threads=1)

        return Searcher(probe_ladders(list_count(data), (40, 100, 300, 1000, 3000)), search, search)


@dataclass
class USearch(SavedPeer):
    """Filled in batches, so that its build time is also its time to add."""

    package = "usearch"

    def build(self, data: Dataset) -> Any:
        from usearch.index import Index

        index = Index(ndim=data.dim, metric="l2sq" if data.space == "l2" else "ip")
        for start in range(0, len(data.vectors), ADD_BATCH):
            batch = data.vectors[start : start + ADD_BATCH]
            index.add(np.arange(start, start + len(batch)), batch, threads=cores())
        return index

    def load(self, path: Path) -> Any:
        from usearch.index import Index

        return Index.restore(str(path))

    def searcher(self, index: Any, data: Dataset) -> Searcher:
        @lru_cache(maxsize=1)
        def configure(beam: int) -> None:
            index.expansion_search = beam

        def search(queries: np.ndarray, beam: int) -> np.ndarray:
            configure(beam)
            return index.search(queries, K, threads=1).keys

        return Searcher([BEAMS], search, search)


class Faiss(SavedPeer):
    package = "faiss-cpu"

    @abstractmethod
    def untrained(self, data: Dataset, metric: int) -> Any: ...

    @abstractmethod
    def ladders(self, data: Dataset) -> list[list[Any]]: ...

    @abstractmethod
    def configure(self, index: Any, setting: Any) -> None: ...

    def build(self, data: Dataset) -> Any:
        import faiss

        index = self.untrained(data, faiss.METRIC_L2 if data.space == "l2" else faiss.METRIC_INNER_PRODUCT)
        index.train(data.vectors[np.random.default_rng(0).permutation(len(data.vectors))[:160_000]])
        index.add(data.vectors)
        return index

    def save(self, index: Any, path: Path) -> None:
        import faiss

        faiss.write_index(index, str(path))

    def load(self, path: Path) -> Any:
        import faiss

        return faiss.read_index(str(path))

    def searcher(self, index: Any, data: Dataset) -> Searcher:
        # Once a pass, not once a query: setting an attribute through SWIG takes microseconds.
        configure = lru_cache(maxsize=1)(lambda setting: self.configure(index, setting))

        def search(queries: np.ndarray, setting: Any) -> np.ndarray:
            configure(setting)
            return index.search(queries, K)[1]

        return Searcher(self.ladders(data), search)


@dataclass
class FaissHnsw(Faiss):
    degree: int

    def untrained(self, data: Dataset, metric: int) -> Any:
        import faiss

        index = faiss.IndexHNSWFlat(data.dim, self.degree, metric)
        index.hnsw.efConstruction = 200
        return index

    def ladders(self, data: Dataset) -> list[list[Any]]:
        return [BEAMS]

    def configure(self, index: Any, setting: int) -> None:
        index.hnsw.efSearch = setting

    def parameters(self, setting: int, selector: Any) -> Any:
        import faiss

        return faiss.SearchParametersHNSW(efSearch=setting, sel=selector)


@dataclass
class FaissIvf(Faiss):
    """Bytes, or 4-bit fast scan with exact re-ranking. `fine` is four times the lists, found through a graph."""

    fast_scan: bool
    fine: bool = False

    def lists(self, data: Dataset) -> int:
        return list_count(data) * (4 if self.fine else 1)

    def untrained(self, data: Dataset, metric: int) -> Any:
        import faiss

        codes = f"PQ{data.dim // 2}x4fs,RFlat" if self.fast_scan else "SQ8"
        return faiss.index_factory(data.dim, f"IVF{self.lists(data)}{'_HNSW32' * self.fine},{codes}", metric)

    def ladders(self, data: Dataset) -> list[list[Any]]:
        return probe_ladders(self.lists(data), (20, 30, 50, 80, 250) if self.fast_scan else (K,))

    def configure(self, index: Any, setting: tuple[int, int]) -> None:
        import faiss

        lists = faiss.extract_index_ivf(index)
        lists.nprobe = setting[0]
        if self.fine:
            faiss.downcast_index(lists.quantizer).hnsw.efSearch = max(32, setting[0])
        if self.fast_scan:
            index.k_factor = setting[1] / K

    def parameters(self, setting: tuple[int, int], selector: Any) -> Any:
        import faiss

        return faiss.SearchParametersIVF(nprobe=setting[0], sel=selector)


@dataclass
class FaissLsh(Faiss):
    """Rotated, with trained thresholds and exact re-ranking. It has no form for inner product."""

    bits: int

    def untrained(self, data: Dataset, metric: int) -> Any:
        import faiss

        return faiss.index_factory(data.dim, f"LSH{self.bits}rt,RFlat")

    def ladders(self, data: Dataset) -> list[list[Any]]:
        return [[round(2 ** (step / 2)) for step in range(2, 23)]]

    def configure(self, index: Any, setting: int) -> None:
        index.k_factor = setting


@dataclass
class FaissFlat(Peer):
    package = "faiss-cpu"

    def build(self, data: Dataset) -> Any:
        import faiss

        index = (faiss.IndexFlatL2 if data.space == "l2" else faiss.IndexFlatIP)(data.dim)
        index.add(data.vectors)
        return index

    def searcher(self, index: Any, data: Dataset) -> Searcher:
        # Only a large batch goes through BLAS, which is ten times faster.
        return Searcher([[None]], lambda queries, _: index.search(queries, K)[1], least_batch=2000)


PEERS: dict[str, Peer] = {
    "symqg-32": SymphonyQG(32),
    "symqg-64": SymphonyQG(64),
    "symqg-32-int8": SymphonyQG(32, bits=8),
    "symqg-64-int8": SymphonyQG(64, bits=8),
    "rabitq-ivf": RabitqIvf(),
    "scann": Scann(),
    "lorann-32": Lorann(32),
    "lorann-64": Lorann(64),
    "usearch": USearch(),
    "faiss-hnsw-16": FaissHnsw(16),
    "faiss-hnsw-32": FaissHnsw(32),
    "faiss-ivf-sq8": FaissIvf(fast_scan=False),
    "faiss-ivf-sq8-fine": FaissIvf(fast_scan=False, fine=True),
    "faiss-ivfpq": FaissIvf(fast_scan=True),
    "faiss-ivfpq-fine": FaissIvf(fast_scan=True, fine=True),
    "faiss-lsh-256": FaissLsh(256),
    "faiss-lsh-512": FaissLsh(512),
    "faiss-flat": FaissFlat(),
}
