import shutil
from contextlib import contextmanager

import httpx
import pytest
from server.shop import ATTRIBUTES, IDS, TOKEN, VECTORS

import nearish
from benchmarks.server import serving


@pytest.fixture(scope="session")
def shop_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("served") / "shop.nearish"
    nearish.build(VECTORS, metric="euclidean", kind="exact", ids=IDS, attributes=ATTRIBUTES, path=path).close()
    return path


@pytest.fixture(scope="session")
def start():
    """Starts a real server, and gives a client whose `server` is that process."""

    @contextmanager
    def started(path, *flags, token=None, **popen):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        with (
            serving(path, *flags, token=token, **popen) as server,
            httpx.Client(base_url=server.url, headers=headers, timeout=300, trust_env=False) as client,
        ):
            client.server = server
            yield client

    return started


@pytest.fixture(scope="session")
def copy_of_shop(shop_file, tmp_path_factory):
    return lambda: shutil.copy(shop_file, tmp_path_factory.mktemp("served") / "shop.nearish")


@pytest.fixture(scope="session")
def reader(start, shop_file):
    with start(shop_file) as client:
        yield client


@pytest.fixture(scope="session")
def writer(start, copy_of_shop):
    """Shared, so each test writes ids of its own."""
    with start(copy_of_shop(), "--write", "--queue", "8") as client:
        yield client


@pytest.fixture(scope="session")
def locked(start, copy_of_shop):
    with start(copy_of_shop(), "--write", token=TOKEN) as client:
        yield client
