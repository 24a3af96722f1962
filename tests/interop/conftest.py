import contextlib

import pytest

from tests.interop.household import Household
from tests.interop.programs import find_node
from tests.interop.python_client import Routes
from tests.support.upstream import FakeUpstream


@pytest.fixture(scope="module")
def household(tmp_path_factory):
    with FakeUpstream() as upstream:
        yield Household(upstream, tmp_path_factory.mktemp("household"))


@pytest.fixture(scope="session")
def node():
    """The path of Node, once the npm packages are installed too."""
    return find_node()


@pytest.fixture(scope="module")
def routes(household):
    with contextlib.ExitStack() as stack:
        yield Routes(household, stack)
