import contextlib

import pytest

from tests.server.transport.still import POLLERS, StillServer
from tests.support.home import Home


@pytest.fixture(scope="module", params=POLLERS)
def server(request, tmp_path_factory):
    """Shared by a module's tests. Anonymous callers have every scope."""
    home = Home(tmp_path_factory.mktemp("home"))
    home.grant("anonymous", "all")
    with contextlib.closing(StillServer(home, request.param)) as running:
        yield running


@pytest.fixture
def start(home):
    """Starts a server on `home` as it is by then."""
    with contextlib.ExitStack() as stack:
        yield lambda poller="native": stack.enter_context(
            contextlib.closing(StillServer(home, poller))
        )


@pytest.fixture(params=POLLERS)
def poller(request):
    return request.param
