import gc
import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from ruview_actors.model.database_url import DatabaseUrl
from tests.support.home import Home
from tests.support.postgres import Postgres
from tests.support.rig import DATABASE, Wall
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
gc.set_threshold(50_000, 10, 10)
if hasattr(os, "SCHED_BATCH"):
    # With more workers than cores, a switch at every wake-up costs a quarter of the time.
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def pytest_collection_finish():
    """Or every full collection would scan all of the tests again."""
    gc.freeze()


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


@pytest.fixture
def server_url(database_url):
    return DatabaseUrl.parse(database_url)


@pytest.fixture(params=["sqlite", "postgres"])
def either_url(request):
    """What RUVIEW_DATABASE_URL is set to."""
    return request.getfixturevalue("database_url") if request.param == "postgres" else ""


@pytest.fixture
def place(either_url, tmp_path):
    """For one store."""
    return DatabaseUrl.parse(either_url) if either_url else tmp_path / "store.db"


@pytest.fixture
def on_both(either_url, monkeypatch):
    """For a test whose bridge is a rig."""
    monkeypatch.setitem(DATABASE, "RUVIEW_DATABASE_URL", either_url)


@pytest.fixture
def raw_bytes(request, either_url, tmp_path):
    """Gives all that the database's files hold, erased or not. PostgreSQL's log is not in it."""

    def read():
        files = sorted(tmp_path.glob("*.db*"))
        if either_url:
            server = request.getfixturevalue("postgres")
            folder = server.sql(
                "CHECKPOINT; SELECT current_setting('data_directory') || '/base/' || oid "
                "FROM pg_database WHERE datname = current_database()",
                either_url,
            )
            files = Path(folder).iterdir()
        # Another process reads them, as closing a file would drop this one's SQLite locks on it.
        return subprocess.run(["cat", *files], capture_output=True).stdout

    return read
