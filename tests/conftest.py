import pytest
from hypothesis import HealthCheck, settings

from tests.support.home import Home
from tests.support.postgres import Postgres
from tests.support.rig import Wall
from tests.support.upstream import FakeUpstream
from tests.support.webhook import Webhook

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def home(tmp_path):
    """An empty home with no upstream and no broker."""
    return Home(tmp_path / "home")


@pytest.fixture
def upstream(home):
    """A sensing server that `home` points at."""
    with FakeUpstream() as server:
        home.env["RUVIEW_SENSING_SERVER_URL"] = server.url
        yield server


@pytest.fixture
def wall(monkeypatch):
    """Trio runs on it only in a test that names it among its own parameters."""
    return Wall(monkeypatch)


@pytest.fixture
def webhook():
    with Webhook() as server:
        yield server


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def database_url(postgres):
    """An empty PostgreSQL database."""
    with postgres.database() as url:
        yield url
