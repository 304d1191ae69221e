"""A scikit-learn transformer from samples to the sparse graph of their nearest neighbours."""

from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, check_random_state, validate_data

import nearish
from nearish import InputError
from nearish.kernels.scratch import MAX_K
from nearish.memory import Array
from nearish.sklearn.indexing import quickest_index

MODES = ("distance", "connectivity")
METRICS = ("euclidean", "cosine")  # estimators refuse the negative distances of "dot"


class NeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """An approximate `KNeighborsTransformer`, for estimators that take `metric="precomputed"`.

    As there, a sample is its own nearest neighbour, so in the mode "distance" a row has `n_neighbors + 1` entries.
    `recall` is the mean share of them that are true neighbours. `kind="auto"` picks the index that is quickest to
    build and then search once for every sample. After `fit`, `index_` is that index. `fit_transform` needs none, and
    leaves it to be built on first use.
    """

    _index: "nearish.Index | partial[nearish.Index]"  # or what will build it

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        mode: str = "distance",
        metric: str = "euclidean",
        recall: float = 0.95,
        kind: str = "auto",
        n_jobs: int | None = -1,
        random_state: Any = 0,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.mode = mode
        self.metric = metric
        self.recall = recall
        self.kind = kind
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index the samples."""
        self._fit(X, lazily=False)
        return self

    @property
    def index_(self) -> nearish.Index:
        """Threads that are first to use it together each build an equal one, since a lock could not be pickled."""
        index = self._index
        if not isinstance(index, nearish.Index):
            index = self._index = index()
        return index

    def transform(self, X: Any) -> csr_array:
        """A row for each sample of X and a column for each fitted one, with the entries of a row nearest first."""
        return self._graph(*self.kneighbors(X, self._row_length()))

    def fit_transform(self, X: Any, y: Any = None) -> csr_array:
        """The graph of the samples among themselves. Its diagonal is always explicit."""
        samples, settings = self._fit(X, lazily=self.kind == "auto")
        others, own = self._row_length() - 1, np.arange(len(samples))[:, None]
        self._check_room(others + 1)
        if not others:
            return self._graph(np.zeros(own.shape, np.float32), own)
        if self.kind == "auto":
            hits = nearish.join(samples, others, **settings)
        else:
            hits = self.index_.similar(own[:, 0], others, threads=settings["threads"])
        return self._graph(np.pad(hits.distances, ((0, 0), (1, 0))), np.hstack([own, hits.ids]))

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """The distances and rows of each sample's neighbours. With no X, of the fitted ones, each without itself."""
        check_is_fitted(self)
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        found = self._search(None if X is None else self._samples(X, reset=False), k)
        return found if return_distance else found[1]

    def _samples(self, X: Any, reset: bool, copy: bool = False) -> Array:
        samples: Array = validate_data(self, X, reset=reset, dtype=np.float32, order="C", copy=copy)
        return samples

    def _fit(self, X: Any, lazily: bool) -> tuple[Array, dict[str, Any]]:
        """Check the samples, and index them, or prepare to. Returns them with the settings."""
        _check_count(self.n_neighbors)
        for name, value, choices in (("mode", self.mode, MODES), ("metric", self.metric, METRICS)):
            if value not in choices:
                raise InputError(f"unknown {name} {value!r}; choose from {', '.join(choices)}")
        samples = self._samples(X, reset=True, copy=lazily)  # the caller may change X before the build
        if self.metric == "cosine" and not (directed := samples.any(axis=1)).all():
            raise InputError(f"sample {directed.argmin()} is all zeros, and so has no cosine; drop it")
        build = quickest_index if self.kind == "auto" else partial(nearish.build, kind=self.kind)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        settings = {
            "metric": self.metric,
            "recall": self.recall,
            "seed": seed,
            "threads": effective_n_jobs(self.n_jobs),
        }
        prepared = partial(build, samples, max_k=min(self.n_neighbors + 1, MAX_K), **settings)
        self._index = prepared if lazily else prepared()
        self.n_samples_fit_ = self._n_features_out = len(samples)
        return samples, settings

    def _row_length(self) -> int:
        return self.n_neighbors + (self.mode == "distance")

    def _check_room(self, k: int, spare: int = 0) -> None:
        _check_count(k)
        if k > self.n_samples_fit_ - spare:
            raise InputError(f"cannot find {k} neighbours with n_samples = {self.n_samples_fit_}; lower n_neighbors")

    def _search(self, samples: Array | None, k: int) -> tuple[Array, Array]:
        self._check_room(k, spare=samples is None)
        threads = effective_n_jobs(self.n_jobs)
        if samples is None:
            hits = self.index_.similar(np.arange(self.n_samples_fit_), k, threads=threads)
        else:
            hits = self.index_.search(samples, k, threads=threads)
        return hits.distances, hits.ids

    def _graph(self, distances: Array, neighbors: Array) -> csr_array:
        count, k = neighbors.shape
        values = distances if self.mode == "distance" else np.ones_like(distances)
        offset = np.int32 if max(neighbors.size, self.n_samples_fit_) < 2**31 else np.int64  # some take only int32
        parts = values.ravel(), neighbors.ravel().astype(offset), np.arange(0, count * k + 1, k, dtype=offset)
        return csr_array(parts, shape=(count, self.n_samples_fit_))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def _check_count(n_neighbors: Any) -> None:
    if not (isinstance(n_neighbors, Integral) and int(n_neighbors) > 0):
        raise InputError(f"n_neighbors must be a positive integer; got {n_neighbors!r}")
