"""The entrant for ann-benchmarks and VIBE, called as their runners call it. Neither can be installed as a package."""

import importlib
import shutil
from pathlib import Path

import pytest
from oracle import assert_recall, clustered, distances

ADAPTER = Path(__file__).parents[2] / "benchmarks" / "adapter"


@pytest.fixture
def entrant(tmp_path, monkeypatch):
    algorithms = tmp_path / "algorithms"
    shutil.copytree(ADAPTER, algorithms / "nearish")
    (algorithms / "base").mkdir()
    (algorithms / "base" / "module.py").write_text("class BaseANN: ...")
    monkeypatch.syspath_prepend(tmp_path)
    return importlib.import_module("algorithms.nearish.module").Nearish


@pytest.mark.parametrize(("theirs", "ours"), [("angular", "cosine"), ("euclidean", "euclidean"), ("ip", "dot")])
def test_single_queries_and_batches(entrant, theirs, ours):
    train, learn, test = clustered(1500), clustered(200, seed=1), clustered(100, seed=2)
    algorithm = entrant(theirs, "ivf")
    algorithm.fit_ood(train, learn, None) if theirs == "ip" else algorithm.fit(train)
    for arguments in (["recall", 0.95], ["effort", 8]):
        algorithm.set_query_arguments(*arguments)
        algorithm.batch_query(test, 10)
        for found in (algorithm.res, [algorithm.query(query, 10) for query in test]):
            assert_recall(found, distances(train, test, ours))


def test_zero_vectors_under_cosine(entrant):
    train = clustered(50)
    train[3] = 0
    algorithm = entrant("angular", "ivf")
    algorithm.fit(train)
    algorithm.batch_query(train, 1)
    assert algorithm.res[4:, 0].tolist() == list(range(4, 50))
    assert len(algorithm.query(train[3], 10)) == 10
