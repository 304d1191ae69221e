"""The Python in the README and the docs, run as written. The pages on SQL, HTTP, Ray and the integrations need more
than data, and are run by those parts' tests."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import oracle
import pytest

import nearish

ROOT = Path(__file__).parent.parent
ELSEWHERE = {"sql.md", "http.md", "cluster.md", "integrations.md"}
PAGES = [page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if page.name not in ELSEWHERE]


def blocks(page):
    return re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def readers_data():
    """What the pages leave to their reader."""
    vectors, queries, skus = oracle.clustered(300), oracle.clustered(2, seed=1), [f"sku-{n}" for n in range(300)]
    Path("big.fbin").write_bytes(np.array(vectors.shape, "<u4").tobytes() + vectors.tobytes())
    columns = {"prices": np.arange(300.0) * 2, "brands": ["zed", "acme"] * 150, "tags": [["sale"], []] * 150}
    users = [SimpleNamespace(brand="acme", seen=skus[:5])] * 2
    index = nearish.build(vectors, metric="cosine", ids=skus)
    named = {"vectors": vectors, "query": queries[0], "queries": queries, "user_vectors": queries, "users": users}
    named |= {"skus": skus, "ids": skus, "new_vectors": queries, "new_skus": ["a", "b"], "index": index}
    return named | columns | {"nearish": nearish, "in_stock": skus[:9], "seen": skus[:9]}


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_the_python_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = readers_data()
    for block in blocks(page):
        exec(block, names)
    assert isinstance(names["index"], nearish.Index)


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("*/*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
