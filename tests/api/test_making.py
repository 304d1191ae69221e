"""Building from sources other than arrays."""

import sys

import numpy as np
import pyarrow as pa
import pytest

import nearish

BATCHES, ROWS, DIM = 12, 250, 64


def batch(number):
    ids = np.arange(number * ROWS, (number + 1) * ROWS)
    values = np.random.default_rng(number).standard_normal(ROWS * DIM, np.float32)
    return pa.record_batch({"id": 2 * ids, "v": pa.FixedSizeListArray.from_arrays(values, DIM), "lot": ids % 7})


@pytest.mark.parametrize("memory", [None, "2MB"])
def test_a_reader_is_collected_only_when_there_is_no_cap(memory):
    source = nearish.read(pa.RecordBatchReader.from_batches(batch(0).schema, map(batch, range(BATCHES))))
    with nearish.build(source, metric="euclidean", memory=memory) as index:
        assert len(index) == BATCHES * ROWS
        last = batch(BATCHES - 1).to_pylist()[-1]
        assert index.search(last["v"], 1, exact=True).items().to_pylist() == [{"id": last["id"], "lot": last["lot"]}]
    if memory and sys.platform != "win32":  # Windows keeps no vectors on disk
        with pytest.raises(nearish.InputError, match="only once"):  # the source has kept nothing
            len(source.vectors)
    else:
        assert len(source.vectors) == BATCHES * ROWS


def test_a_folder_under_the_home_folder_is_not_taken_for_text(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path))
    (tmp_path / "parts").mkdir()
    np.save(tmp_path / "parts" / "0.npy", np.eye(3))
    assert len(nearish.build("~/parts", metric="cosine")) == 3
