import pytest

from tests.support.oauth import App, OAuthHome


@pytest.fixture
def oauth(home, monkeypatch):
    return OAuthHome(home, monkeypatch)


@pytest.fixture
def server(oauth):
    with oauth.serve() as server:
        yield server


@pytest.fixture
def app(server):
    return App(server)
