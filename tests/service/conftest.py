from contextlib import ExitStack

import pytest
from samples import train_shelf
from servers import Server
from traffic import train_two_versions


@pytest.fixture(scope="module")
def serve():
    """Start servers, given as to `Server`, that last until the module's tests end."""
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(Server(*arguments, **options))


@pytest.fixture(scope="session")
def two_versions(tmp_path_factory):
    """A folder with two versions of one model. Copy it before promoting."""
    return train_two_versions(tmp_path_factory.mktemp("two-versions"))


@pytest.fixture(scope="session")
def shelf(tmp_path_factory):
    """A folder with the models of `samples.train_shelf`. Copy it before changing it."""
    return train_shelf(tmp_path_factory.mktemp("shelf"))


@pytest.fixture(scope="session")
def shelf_server(shelf):
    with Server(shelf, "--model", "bands") as server:
        yield server


@pytest.fixture
def http(shelf_server):
    """A client of one server that has the shelf's models, with `bands` as its default."""
    return shelf_server.client
