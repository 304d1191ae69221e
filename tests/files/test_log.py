"""The write-ahead log and the writer's lock."""

import os

import numpy as np
import pytest

from nearish.errors import DamagedFileError, LockedError
from nearish.storage import log
from nearish.storage.lock import WriterLock

IDENTITY = "ab" * 16


def write(index, position, number):
    position = log.append(index, position, {"n": number}, {"odd": np.ones(3, np.uint8), "n": np.full((2, 2), number)})
    log.commit(index, position)
    return position


def numbers(index, since=None):
    records = log.read(index, since)[1]
    assert all(arrays["n"].tolist() == [[meta["n"]] * 2] * 2 for meta, arrays in records)
    return [meta["n"] for meta, _ in records]


@pytest.fixture
def index(tmp_path):
    return tmp_path / "x.nearish"


def test_records_are_read_from_where_the_reader_stopped(index):
    assert log.read(index) == (None, [])
    first = write(index, log.create(index, IDENTITY), 1)
    last = write(index, write(index, first, 2), 3)
    assert log.read(index)[0] == last
    assert (numbers(index), numbers(index, first), numbers(index, last)) == ([1, 2, 3], [2, 3], [])
    write(index, log.create(index, IDENTITY), 4)
    assert numbers(index, first) == [4]


def test_an_uncommitted_record_is_never_read_however_it_is_torn(index):
    first = write(index, log.create(index, IDENTITY), 1)
    unfinished = log.append(index, first, {"n": 2}, {"n": np.full((2, 2), 2)})
    for size in range(unfinished.end, first.end, -7):
        os.truncate(log.path_of(index), size)
        assert numbers(index) == [1]
    write(index, first, 3)
    assert numbers(index) == [1, 3]


def test_any_damage_to_committed_records_is_an_error(index):
    write(index, write(index, log.create(index, IDENTITY), 1), 2)
    sound = log.path_of(index).read_bytes()
    for offset in range(len(sound)):
        for damaged in (sound[:offset], sound[:offset] + bytes([sound[offset] ^ 0x10]) + sound[offset + 1 :]):
            log.path_of(index).write_bytes(damaged)
            with pytest.raises(DamagedFileError, match="is damaged"):
                log.read(index)


def test_the_lock_admits_one_writer_and_leaves_nothing_behind(index):
    index.with_name("x.nearish-tmp").write_text("from a killed writer")
    first = WriterLock(index)
    with pytest.raises(LockedError, match="another writer"):
        WriterLock(index)
    first.release()
    assert not first.held
    assert WriterLock(index).held
    assert not list(index.parent.iterdir())
