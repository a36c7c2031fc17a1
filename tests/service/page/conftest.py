import pytest
from browsers import chromium, visit
from page_models import train_models
from servers import Server


@pytest.fixture(scope="session")
def page_artifacts(tmp_path_factory):
    return train_models(tmp_path_factory.mktemp("page"))


@pytest.fixture(scope="session")
def server(page_artifacts):
    with Server(page_artifacts, "--model", "churn") as started:
        yield started


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def open_page(browser, server):
    """Opens a path of the shared server, or of the one at `home`."""

    def opened(path="/ui", home=server.url, **options):
        return visit(browser, home + path, home=home, **options)

    return opened
