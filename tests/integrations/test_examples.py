"""The examples, at a small size. The semantic search downloads its model from Hugging Face."""

import json
import re
import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run(capsys):
    def run(name, *arguments):
        runpy.run_path(EXAMPLES / name)["main"]([str(argument) for argument in arguments])
        return capsys.readouterr().out

    return run


def test_semantic_search_finds_a_docstring_by_its_meaning(run):
    questions = "erase a folder and everything in it", "how much room is left on my drive"
    lines = run("semantic_search.py", *questions, "--modules", "shutil", "-k", 1).splitlines()
    assert [line.split()[1] for line in lines[1::2]] == ["shutil.rmtree", "shutil.disk_usage"]


def test_semantic_search_of_a_file_keeps_its_index(run, tmp_path):
    text, index = tmp_path / "notes.txt", tmp_path / "notes.nearish"
    text.write_text("The train leaves at noon.\n\nSimmer the onions in butter.\n" + "Taxes are due. " * 200, "utf-8")
    first = run("semantic_search.py", "a recipe", "--text", text, "--index", index)
    assert first.splitlines()[1].split()[1] == "notes.txt:3"
    text.unlink()
    assert run("semantic_search.py", "a recipe", "--index", index) == first


def test_the_recommender_offers_what_is_new_and_in_stock(run):
    output = run("recommender.py", "--items", 2500, "--users", 2000)
    recall, bought = map(float, re.findall(r": (\d+\.\d+)", output))
    assert recall > 0.94
    assert bought > 5  # per cent, where chance would give 0.4
    seen, offers, later = map(json.loads, re.findall(r"\[.*\]", output))
    assert len(offers) == len(later) == 10
    assert not set(seen) & {*offers, *later}
    assert offers[0] not in later
