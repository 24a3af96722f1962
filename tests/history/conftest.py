import pytest

from tests.support.rig import Wall
from tests.support.webhook import Webhook


@pytest.fixture
def wall(monkeypatch):
    """Trio runs on it only in a test that names it among its own parameters."""
    return Wall(monkeypatch)


@pytest.fixture
def webhook():
    with Webhook() as server:
        yield server
