from pathlib import Path

import h5py
import numpy as np
import pytest


@pytest.fixture
def latent(shell):
    rng = np.random.default_rng(0)
    vectors = (rng.normal(size=(2000, 10)) @ rng.normal(size=(10, 32))).astype(np.float32)
    np.save("latent.npy", vectors)
    return vectors


def test_bench_sweeps_each_kind_on_held_out_rows(shell, latent):
    found = shell.json("bench latent.npy --metric cosine --kinds exact,graph --plot curves.svg")
    assert (found["count"], found["queries"]) == (1800, 200)
    exact, graph = found["kinds"]
    assert [point["recall"] for point in exact["points"]] == [1]
    assert graph["points"][-1]["recall"] >= 0.999
    assert graph["bytes_a_vector"] > exact["bytes_a_vector"] >= 32 * 4
    assert set(graph["batch"]) == {"0.9", "0.95", "0.99", "0.999"}
    assert "graph" in Path("curves.svg").read_text("utf-8")


@pytest.mark.parametrize(("options", "recall"), [("", 0), ("--metric dot", 1), ("-k 11", 1)])
def test_bench_takes_the_files_neighbors_only_where_they_apply(shell, latent, options, recall):
    with h5py.File("set.hdf5", "w") as file:
        file.attrs["distance"] = "euclidean"
        file["train"], file["test"] = latent[1:], latent[:1]
        file["neighbors"] = np.linalg.norm(latent[1:] - latent[0], axis=1).argsort()[None, -10:]  # the farthest
    assert shell.json(f"bench set.hdf5 --kinds exact {options}")["kinds"][0]["points"][0]["recall"] == recall


def test_bench_prints_a_table(shell, latent):
    lines = shell.ok("bench latent.npy --metric dot --kinds exact").splitlines()
    assert [line.split()[:2] for line in lines[-2:]] == [["exact", "single"], ["exact", "batch"]]


def test_scaling_shows_the_scan_and_its_bound(shell, latent):
    lines = shell.ok("bench latent.npy --metric euclidean --kinds graph --scaling --plot growth.png").splitlines()
    assert lines[-5].split() == ["vectors", "graph", "exact", "float32", "bound", "int8", "bound"]
    assert [line.split()[0] for line in lines[-3:]] == ["200", "600", "1,800"]
    assert Path("growth.png").read_bytes().startswith(b"\x89PNG")


def test_the_demo_finds_related_sentences_at_the_recall_asked(shell):
    lines = shell.ok("demo", "compute the inverse of a matrix").splitlines()
    assert "matrix" in lines[3].lower()
    recalls = [float(line.split()[-3]) for line in lines[-4:]]
    assert np.all(np.array(recalls) >= np.array([0.9, 0.95, 0.99, 1]) - 0.015)
