import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import nearish


@pytest.fixture
def graphs(shell, vectors):
    for name, seed in (("old", 0), ("new", 5), ("again", 9)):
        nearish.build(vectors, metric="cosine", kind="vamana", degree=8, beam=8, pool=8, seed=seed).save(
            f"{name}.nearish"
        )


def test_two_files(shell, graphs, tmp_path):
    line = (
        "compare old.nearish new.nearish --queries q.npy --control again.nearish --starts 3 4 --sample 20 --effort 12"
    )
    facts = shell.json(line)
    with nearish.open("old.nearish") as a, nearish.open("new.nearish") as b, nearish.open("again.nearish") as control:
        settings = {"starts": (3, 4), "sample": 20, "effort": 12, "control": control, "names": ("old", "new")}
        expected = nearish.compare(a, b, "q.npy", **settings).to_dict()
    assert facts | {"results": None} == expected | {"results": None}  # which hold timings
    assert "7. Verdict" in shell.ok(line, "--html", "report.html")
    assert "<h1>old against new</h1>" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(("given", "sample"), [("7,5", [5, 7]), ("7,", [7]), ("ids.txt", [1, 2])])
def test_samples_by_id(shell, graphs, tmp_path, given, sample):
    (tmp_path / "ids.txt").write_text("1\n2\n")
    facts = shell.json("compare old.nearish new.nearish --like 8 --like 9 --no-control --sample", given)
    assert (facts["sample"], facts["queries"]["count"], facts["verdict"]["control"]) == (sample, 2, None)


def test_two_precisions_of_one_file(shell, vectors):
    titles = [f"Story {row}" for row in range(300)]
    parquet.write_table(pa.table({"hn_id": np.arange(300) + 1000, "title": titles, "v": list(vectors)}), "v.parquet")
    facts = shell.json("compare v.parquet --precision float32 float16 --id hn_id --like 1007 --option beam=50")
    a, b = facts["indexes"].values()
    assert (a["name"], b["precision"], b["metric"], facts["verdict"]["control"]["of"]) == (
        "float32",
        "float16",
        "cosine",
        "a",
    )
    assert b["options"] == {"degree": 48, "beam": 50, "alpha": 1.2, "pool": 192, "passes": 2}
    assert facts["queries"]["first_item"] == {"id": 1007, "title": "Story 7"}
    assert facts["overlap"]["jaccard"]["mean"] > 0.95 and 0 < facts["edge_distances"]["mean_difference"] < 1e-3


@pytest.mark.parametrize(
    "line",
    [
        "a.nearish",
        "a.nearish b.nearish --precision float32 float16",
        "a.nearish b.nearish --metric dot",
        "a.nearish b.nearish --queries q.npy --like 1",
        "a.nearish b.nearish --html a.nearish",
        "v.npy --precision float32 float64",
        "v.npy --precision float16 float16",
    ],
)
def test_wrong_usage(shell, line):
    assert shell(f"compare {line}").status == 2


def test_the_options_for_reading_apply_to_both_files(shell, vectors, tmp_path):
    rows = [f"{row}.50\t{vector}\t{vector[:3]}\n" for row, vector in enumerate(vectors[:40].tolist())]
    (tmp_path / "v.tsv").write_text("title\tv\tother\n" + "".join(rows))
    line = "compare v.tsv --precision float32 float16 --vector v --no-control"
    assert shell.json(line, "--queries", "v.tsv")["queries"]["count"] == 40
    assert shell.json(line, "--text", "title", "--like", "7")["queries"]["first_item"]["title"] == "7.50"
