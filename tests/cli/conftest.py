import json
from dataclasses import dataclass

import numpy as np
import pytest

from nearish.cli import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str


class Shell:
    """Runs the command in this process, so that compiled kernels are loaded once."""

    def __init__(self, capsys):
        self.capsys = capsys

    def __call__(self, line, *more):
        with pytest.raises(SystemExit) as stopped:
            main([*line.split(), *more])
        return Outcome(stopped.value.code, *self.capsys.readouterr())

    def ok(self, line, *more):
        outcome = self(line, *more)
        assert outcome.status == 0, outcome.err
        return outcome.out

    def json(self, line, *more):
        return json.loads(self.ok(line, *more, "--json"), parse_constant=pytest.fail)


@pytest.fixture
def shell(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Shell(capsys)


@pytest.fixture
def vectors(tmp_path):
    """Also saved as v.npy, with five queries in q.npy."""
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(300, 16)).astype(np.float32)
    np.save(tmp_path / "v.npy", vectors)
    np.save(tmp_path / "q.npy", rng.normal(size=(5, 16)))
    return vectors


@pytest.fixture
def shop(shell, vectors, tmp_path):
    """shop.nearish: the vectors with ids sku-0, sku-1 and so on, each with its row number as its price."""
    (tmp_path / "ids.txt").write_text("".join(f"sku-{row}\n" for row in range(300)))
    (tmp_path / "a.csv").write_text("price,brand\n" + "".join(f"{row},{'abc'[row % 3]}\n" for row in range(300)))
    shell.ok("build v.npy -o shop.nearish --metric euclidean --kind exact --ids ids.txt --attributes a.csv")
    return tmp_path / "shop.nearish"
