"""`nearish plan`, against indexes that were really built."""

import oracle
import pytest

import nearish


@pytest.mark.parametrize("kind", ["graph", "ivfpq", "diskann"])
def test_the_planned_file_is_near_the_real_one(kind, tmp_path):
    settings = {"kind": kind, "precision": "float16", "memory": "1GB"}
    nearish.build(oracle.clustered(12_000, 128), metric="cosine", path=tmp_path / "index", **settings).close()
    planned = nearish.plan(12_000, 128, **settings)
    assert planned["disk_bytes"] == pytest.approx((tmp_path / "index").stat().st_size, rel=0.1)


def test_less_memory_takes_a_smaller_kind_and_then_more_shards():
    plans = [nearish.plan(1e8, 128, memory=memory) for memory in ("1TB", "100GB", "16GB", "4GB", "1GB")]
    assert [each["kind"] for each in plans] == ["graph", "ivf", "ivfpq", "ivfpq", "diskann"]
    assert [each["shards"] for each in plans] == [1, 1, 1, 2, 7]


def test_the_command_prints_the_plan(shell):
    facts = shell.json("plan --count 1e9 --dim 128 --recall 0.95")
    assert facts == nearish.plan(10**9, 128)
    assert facts["scan_seconds"] > 1000 * facts["latency_seconds"] > 0
    assert "ivfpq" in shell.ok("plan --count 1e9 --dim 128")


@pytest.mark.parametrize("wrong", [{"count": 0}, {"count": float("nan")}, {"dim": 0}, {"recall": 2}, {"memory": "1kB"}])
def test_nonsense_is_refused(wrong):
    with pytest.raises(nearish.InputError):
        nearish.plan(**{"count": 1e9, "dim": 128} | wrong)


@pytest.mark.parametrize("wrong", ["--option count=3", "--kind annoy", "--precision float64"])
def test_wrong_usage(shell, wrong):
    assert shell(f"plan --count 1e6 --dim 8 {wrong}").status == 2
