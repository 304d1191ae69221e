"""Users' text stays text, in the report and in the terminal."""

from html.parser import HTMLParser

import pytest

import nearish

HOSTILE = [
    '<script>alert("id")</script>',
    '"><img src=x onerror=alert(1)>',
    "{{ 7 * 7 }}",
    "[red]x[/red]",
    "\x1b[2J",
    "&lt;",
]
NAMES = ("</title><script>a</script>", "' onload='b\u202e")
TAGS = """html head meta title style body h1 h2 section p div ul li
          table thead tbody tr th td figure figcaption svg path text"""


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, text):
        self.text.append(text)


@pytest.fixture(scope="module")
def comparison(line):
    a, b = line(ids=HOSTILE, attributes={"title": ["</td></svg><b>bold</b>\n"] * 6})
    return nearish.compare(a, b, like=HOSTILE[2:], k=1, names=NAMES)


def test_the_report_shows_ids_titles_and_names_as_text(comparison, tmp_path):
    comparison.to_html(tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert set(page.tags) == set(TAGS.split())
    assert not [name for name, _ in page.attributes if name.startswith("on") or name in ("src", "href")]
    text = " ".join(page.text)
    for shown in (*HOSTILE[:4], r"\x1b[2J", NAMES[0], r"b\u202e", r"</td></svg><b>bold</b>\n"):
        assert shown in text
    assert "url(" not in text and "@import" not in text


def test_the_report_has_its_plots(comparison, tmp_path):
    comparison.to_html(tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert [value for name, value in page.attributes if name == "aria-label"] == [
        "Candidates evaluated per query",
        "Pages read per query",
        "Overlap per node",
        "The four walks of the first query",
        "The four walks, averaged over the queries",
    ]
    assert not [value for name, value in page.attributes if name == "d" and ("nan" in value or "inf" in value)]


def test_the_tables_show_them_as_text(comparison):
    text = str(comparison)
    assert "\x1b" not in text and "\u202e" not in text
    assert r"\x1b[2J" in text and "[red]x[/red]" in text
    assert ["mean", "degree", "1.83", "1.83"] in [row.split() for row in text.splitlines()]


def test_a_report_that_cannot_be_written(comparison, tmp_path):
    for path in (tmp_path, tmp_path / "missing" / "report.html"):
        with pytest.raises(nearish.FileError, match="cannot write"):
            comparison.to_html(path)
