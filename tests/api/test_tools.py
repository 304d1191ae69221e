"""The functions and names at the top of the package."""

import tomllib
from pathlib import Path

import numpy as np
import pytest

import nearish


@pytest.mark.parametrize(
    ("found", "true", "k", "expected"),
    [
        ([1, 2, 3, 4], [4, 3, 9, 8], None, 0.5),
        (np.array([[1, 2], [3, 4]]), np.array([[2, 1, 7], [3, 9, 4]]), None, 0.75),
        ([["a", "b"], ["a"]], [["a", "b"], ["a", "b"]], None, 0.75),
        ([[1, 1]], [[1, 2]], None, 0.5),
        ([[1, 2], []], [[1], []], None, 1.0),
        ([[1, 2]], [[1, 2, 3, 4]], 4, 0.5),
        ([[]], [[1]], None, 0.0),
    ],
)
def test_recall(found, true, k, expected):
    assert nearish.recall(found, true, k) == expected


@pytest.mark.parametrize("arguments", [([[1]], [[1], [2]]), ([1], ["1"]), (1, [1]), ([1], [1], 0)])
def test_recall_refuses_what_cannot_be_compared(arguments):
    with pytest.raises(nearish.InputError):
        nearish.recall(*arguments)


def test_progress_goes_to_a_function_or_to_standard_error(vectors, tmp_path, capsys):
    reports = []
    nearish.build(vectors, metric="dot", path=tmp_path / "x", progress=lambda *report: reports.append(report)).close()
    assert reports[-1][0] == "Saving"
    assert all(0 <= done <= total for _, done, total in reports)
    nearish.verify(tmp_path / "x", progress=True)
    printed = capsys.readouterr()
    assert "Verifying" in printed.err
    assert not printed.out
    with pytest.raises(nearish.InputError, match="progress"):
        nearish.build(vectors, metric="dot", progress="yes")


def test_warmup_refuses_an_unknown_kind():
    with pytest.raises(nearish.InputError, match="annoy"):
        nearish.warmup("annoy")


def test_the_version_is_the_packages():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text(encoding="utf-8"))
    assert nearish.__version__ == project["project"]["version"]
