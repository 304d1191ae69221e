"""The transformer, against scikit-learn's exact one and in front of the estimators that it is for."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from oracle import assert_recall, clustered, distances
from sklearn.cluster import DBSCAN
from sklearn.manifold import TSNE, trustworthiness
from sklearn.neighbors import KNeighborsTransformer
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_limits

import nearish
from nearish.sklearn import NeighborsTransformer

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.EfficiencyWarning")  # rows must come sorted

SAMPLES = clustered(300, 16, clusters=5)


@parametrize_with_checks([NeighborsTransformer()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("mode", ["distance", "connectivity"])
def test_the_graphs_are_scikit_learns(metric, mode):
    ours, theirs = (
        each(n_neighbors=4, mode=mode, metric=metric) for each in (NeighborsTransformer, KNeighborsTransformer)
    )
    wide, unseen = SAMPLES.astype(np.float64), clustered(20, 16, clusters=5, seed=1)
    graphs = [(each.fit_transform(wide), each.transform(unseen)) for each in (ours, theirs)]
    for found, exact in zip(*graphs, strict=True):
        assert found.shape == exact.shape
        np.testing.assert_array_equal(found.indices, exact.indices)
        np.testing.assert_allclose(found.data, exact.data, atol=1e-5)
    np.testing.assert_array_equal(ours.kneighbors(return_distance=False), theirs.kneighbors(return_distance=False))


def test_a_large_graph_keeps_its_recall_and_its_diagonal():
    samples = clustered(16_000, 16)
    samples[-40:] = samples[-1]
    transformer = NeighborsTransformer(10)
    graph = transformer.fit_transform(samples)
    assert not any(isinstance(value, nearish.Index) for value in vars(transformer).values())
    assert pickle.loads(pickle.dumps(transformer)).index_.info()["kind"] != "exact"
    neighbors, apart = graph.indices.reshape(-1, 11), graph.data.reshape(-1, 11)
    assert apart[neighbors == np.arange(len(samples))[:, None]].tolist() == [0] * len(samples)
    assert (np.diff(apart) >= 0).all()
    assert_recall(neighbors[::30], distances(samples, samples[::30], "euclidean"), k=11)
    unseen = clustered(400, 16, seed=1)
    assert_recall(transformer.kneighbors(unseen, 1)[1], distances(samples, unseen, "euclidean"), k=1)


@pytest.mark.parametrize("kind", ["auto", "ivf"])
@pytest.mark.parametrize("n_neighbors", [1, 4])
def test_the_index_is_of_the_samples_as_they_were_fitted_for_any_number_of_threads(kind, n_neighbors):
    transformer, samples = NeighborsTransformer(n_neighbors, mode="connectivity", kind=kind), SAMPLES.copy()
    transformer.fit_transform(samples)
    samples[:] = 0
    with ThreadPoolExecutor(4) as pool:
        for _, neighbors in pool.map(transformer.kneighbors, [SAMPLES] * 4):
            np.testing.assert_array_equal(neighbors[:, 0], np.arange(len(SAMPLES)))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"metric": "dot"}, "cosine"),
        ({"mode": "x"}, "mode"),
        ({"n_neighbors": 0}, "n_neighbors"),
        ({"n_neighbors": 300}, "lower"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(nearish.InputError, match=message):
        NeighborsTransformer(**settings).fit_transform(SAMPLES)


def test_dbscan_finds_the_same_clusters():
    labels = make_pipeline(NeighborsTransformer(100), DBSCAN(2.8, metric="precomputed")).fit_predict(SAMPLES)
    assert labels.max() >= 3
    np.testing.assert_array_equal(labels, DBSCAN(2.8).fit_predict(SAMPLES))


def test_tsne_keeps_neighbours_together():
    tsne = TSNE(perplexity=10, metric="precomputed", init="random", max_iter=300, random_state=0)
    with threadpool_limits(1):  # OpenMP's threads spin for ages beside other tests
        layout = make_pipeline(NeighborsTransformer(31), tsne).fit_transform(SAMPLES)
    assert trustworthiness(SAMPLES, layout) > 0.9


def test_umap_keeps_neighbours_together(tmp_path):
    # UMAP takes far longer to compile than to lay out so few samples as plain Python, which needs its own process.
    samples = SAMPLES[:100]
    apart, neighbors = NeighborsTransformer(10).fit(samples).kneighbors(samples)
    np.savez(tmp_path / "in.npz", samples=samples, neighbors=neighbors, apart=apart)
    script = """
import numpy as np, umap
given = np.load("in.npz")
mapper = umap.UMAP(10, precomputed_knn=(given["neighbors"], given["apart"]), n_epochs=30, init="random", random_state=0)
np.save("out.npy", mapper.fit_transform(given["samples"]))
"""
    subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, check=True
    )
    assert trustworthiness(samples, np.load(tmp_path / "out.npy")) > 0.85
