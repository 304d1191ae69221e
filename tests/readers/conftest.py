import pytest

from nearish.readers import arrow, lines, records, source


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small_batches(monkeypatch):
    """Makes a small file span many blocks, pieces and batches."""
    for module in (source, records):
        monkeypatch.setattr(module, "BATCH_BYTES", 256)
    for module in (arrow, lines):
        monkeypatch.setattr(module, "PIECE_BYTES", 200)
    monkeypatch.setattr(arrow, "FEWEST_ROWS", 1)
    monkeypatch.setattr(lines, "SAMPLE_BYTES", 200)
