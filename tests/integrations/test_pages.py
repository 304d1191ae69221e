"""The examples in the pages on SQL and the integrations, run as written."""

import re
from pathlib import Path

from threadpoolctl import threadpool_limits


def blocks(page, language):
    text = (Path(__file__).parents[2] / "docs" / page).read_text("utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def test_sql():
    names = {}
    exec(blocks("sql.md", "python")[0], names)
    counts = [len(names["connection"].sql(query).fetchall()) for query in blocks("sql.md", "sql")]
    assert counts == [10, 10, 10, 15, 15, 1, 5]


def test_integrations(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    with threadpool_limits(1):
        for block in blocks("integrations.md", "python"):
            if "import umap" not in block:  # slow to compile, and tested on its own
                exec(block, names)
    assert names["layout"].shape == (150, 2)
    assert {document.id for document in names["documents"]} == {"soup", "bread"}
