import math

import pytest

from nearish import durable


@pytest.fixture(autouse=True)
def no_folds_by_the_clock(monkeypatch):
    """Or a write that has to compile first would fold the log that its test goes on to look at."""
    monkeypatch.setattr(durable, "REPLAY_SECONDS", math.inf)
