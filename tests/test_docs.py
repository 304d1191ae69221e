"""The Python, SQL and commands in the README and the docs, run as written.

The examples that need a server or Ray are run by those parts' tests.
"""

import re
import shlex
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import oracle
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

import nearish
from nearish.cli import main

ROOT = Path(__file__).parent.parent
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
ELSEWHERE = {"http.md", "cluster.md"}
BELOW = {"sql.md", "integrations.md"}  # these have tests of their own

VECTORS, QUERIES, SKUS = oracle.clustered(300), oracle.clustered(8, seed=1), [f"sku-{n}" for n in range(300)]
PRICES, BRANDS = np.arange(300.0) * 2, ["zed", "acme"] * 150


def blocks(page, language):
    found = re.findall(r"^```(\w*)\n(.*?)^```", PAGES[page].read_text("utf-8"), re.DOTALL | re.MULTILINE)
    return [code for named, code in found if named == language]


def commands():
    """All but those that serve, or that read a benchmark set from the home folder."""
    lines = [(page, line) for page in PAGES for block in blocks(page, "sh") for line in block.splitlines()]
    return [each for each in lines if re.match(r"nearish (?!serve|.*~/)", each[1])]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("big.fbin").write_bytes(np.array(VECTORS.shape, "<u4").tobytes() + VECTORS.tobytes())


@pytest.fixture
def variables():
    """What the pages' Python leaves to its reader."""
    queries, users = QUERIES[:2], [SimpleNamespace(brand="acme", seen=SKUS[:5])] * 2
    names = {"nearish": nearish, "index": nearish.build(VECTORS, metric="cosine", ids=SKUS)}
    names |= {"vectors": VECTORS, "skus": SKUS, "ids": SKUS, "in_stock": SKUS[:9], "seen": SKUS[:9]}
    names |= {"prices": PRICES, "brands": BRANDS, "tags": [["sale"], []] * 150}
    names |= {"query": queries[0], "queries": queries, "user_vectors": queries, "users": users}
    return names | {"new_vectors": queries, "new_skus": ["a", "b"]}


@pytest.fixture
def files():
    """What the pages' commands leave to their reader."""
    np.save("items", VECTORS)
    for name in ("queries", "q", "new", "changed"):
        np.save(name, QUERIES)
    new = list("abcdefgh")
    for name, ids in {"skus": SKUS, "new-skus": new, "changed-skus": SKUS[:8], "discontinued": SKUS[:3]}.items():
        Path(f"{name}.txt").write_text("\n".join(ids))
    attributes = pd.DataFrame({"price": PRICES, "brand": BRANDS})
    attributes.to_csv("attributes.csv", index=False)
    attributes[:8].to_csv("new.csv", index=False)
    items = attributes.assign(sku=SKUS, node=range(300), embedding=VECTORS.tolist())
    items.to_csv("items.csv", index=False)
    for name, rows in {"items": items, "articles": items, "new": items[:8].assign(sku=new)}.items():
        rows.to_parquet(f"{name}.parquet")
    pd.DataFrame({"From": range(300), "To": np.roll(range(300), 1)}).to_csv("edges.csv", index=False)
    index = nearish.build(VECTORS, metric="cosine", kind="vamana", ids=SKUS, attributes=attributes)
    for name in ("items", "old", "new"):
        index.save(f"{name}.nearish")


@pytest.mark.parametrize("page", [page for page in PAGES if page not in ELSEWHERE | BELOW and blocks(page, "python")])
def test_the_python_runs_and_prints_what_the_page_shows(page, variables, capsys):
    for block in blocks(page, "python"):
        exec(block, variables)
    printed = capsys.readouterr().out
    assert [shown for shown in blocks(page, "") if shown not in printed] == []


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize(("page", "line"), commands())
def test_the_commands_succeed(page, line):
    with pytest.raises(SystemExit) as stopped:
        main(shlex.split(line, comments=True)[1:])
    assert stopped.value.code == 0


def test_sql():
    names = {}
    exec(blocks("sql.md", "python")[0], names)
    counts = [len(names["connection"].sql(query).fetchall()) for query in blocks("sql.md", "sql")]
    assert counts == [10, 10, 10, 15, 15, 1, 5]


def test_integrations():
    names = {}
    with threadpool_limits(1):
        for block in blocks("integrations.md", "python"):
            if "import umap" not in block:  # slow to compile, and tested on its own
                exec(block, names)
    assert names["layout"].shape == (150, 2)
    assert {document.id for document in names["documents"]} == {"soup", "bread"}


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("*/*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
