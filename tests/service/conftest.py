from contextlib import ExitStack

import pytest
from servers import Server


@pytest.fixture(scope="module")
def serve():
    """Start servers, given as to `Server`, that last until the module's tests end."""
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(Server(*arguments, **options))
