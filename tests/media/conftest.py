from contextlib import ExitStack

import pytest

from tests.support.feeds import WebServer


@pytest.fixture
def serve():
    """Starts a web server, with TLS if it is given a certificate."""
    with ExitStack() as servers:
        yield lambda certificate=None: servers.enter_context(WebServer(certificate))


@pytest.fixture
def web(serve):
    return serve()
