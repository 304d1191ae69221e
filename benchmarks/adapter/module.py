"""nearish as an entrant in ann-benchmarks and VIBE, which docs/integrations.md says how to install."""

import numpy as np

import nearish

from ..base.module import BaseANN

METRICS = {"angular": "cosine", "cosine": "cosine", "normalized": "cosine", "euclidean": "euclidean", "ip": "dot"}


class Nearish(BaseANN):
    def __init__(self, metric, kind):
        self.metric, self.kind = METRICS[metric], kind
        self.set_query_arguments("recall", 0.95)
        nearish.warmup(["exact", "graph", "ivfpq"] if kind == "auto" else kind)  # keeps compilation out of the times

    def fit(self, X):
        self.fit_ood(X, None, None)

    def fit_ood(self, X_train, X_learn, X_learn_neighbors):
        """VIBE calls this for the sets that have sample queries."""
        ids = None
        if self.metric == "cosine" and not (usable := X_train.any(axis=1)).all():  # some sets have zero vectors
            X_train, ids = X_train[usable], np.flatnonzero(usable)
        queries = None if X_learn is None else self._directed(X_learn)
        self.index = nearish.build(X_train, metric=self.metric, kind=self.kind, ids=ids, queries=queries)

    def set_query_arguments(self, knob, value):
        self.setting = {knob: value}
        self.name = f"nearish(kind={self.kind}, {knob}={value})"

    def query(self, q, n):
        try:
            return self.index.search(q, n, **self.setting).ids
        except nearish.InputError:  # testing for a zero vector first would slow every query
            return self.index.search(self._directed(q), n, **self.setting).ids

    def batch_query(self, X, n):
        self.res = self.index.search(self._directed(X), n, **self.setting).ids

    def _directed(self, queries):
        """Under cosine a zero query has no nearest item, so any direction will do."""
        return queries + ~queries.any(axis=-1, keepdims=True) if self.metric == "cosine" else queries
