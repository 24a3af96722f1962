"""A real PostgreSQL with a password, which listens only where it is told to.

The fixture `database_url` is a fresh database on the `postgres` that a test process shares:

    with postgres.stopped():
        ...  # the database is lost, and is back on the same port afterwards
"""

import contextlib
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote

from tests.support.mosquitto import free_port
from tests.support.upstream import wait_for

USERNAME, PASSWORD = "ruview", "s3cret/p@ss"


def program(name):
    """Debian keeps them off the path, in a folder for each version."""
    folders = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    path = shutil.which(name, path=os.pathsep.join([*folders, os.environ["PATH"]]))
    assert path, f"PostgreSQL's {name} is not installed; `just test` installs it"
    return path


class Postgres:
    def __init__(self, host="127.0.0.1", **settings):
        self.host, self.port = host, free_port()
        self._numbers = itertools.count(1)
        self._settings = {
            "listen_addresses": host,
            "port": self.port,
            "unix_socket_directories": "",
            "fsync": "off",
            "shared_buffers": "16MB",
            **settings,
        }

    def __enter__(self):
        # PostgreSQL refuses to run as root, and nobody else may enter pytest's folders.
        self._directory = Path(tempfile.mkdtemp(prefix="postgres"))
        self._data, self._log = self._directory / "data", self._directory / "log"
        self._as_owner = {"cwd": self._directory}
        (self._directory / "password").write_text(PASSWORD)
        if os.geteuid() == 0:
            self._as_owner["user"] = "nobody"
            for path in (self._directory, self._directory / "password"):
                shutil.chown(path, "nobody")
        options = ["--no-sync", "--no-locale", "--encoding=UTF8", "--pwfile=password"]
        command = [program("initdb"), *options, "--auth=reject", "-U", USERNAME, self._data]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **self._as_owner)
        (self._data / "pg_hba.conf").write_text("host all all all scram-sha-256\n")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._directory)

    def url(self, name):
        return f"postgresql://{USERNAME}:{quote(PASSWORD, safe='')}@{self.host}:{self.port}/{name}"

    def sql(self, statement, url=None):
        """What psql prints: a line for each row, with `|` between columns."""
        command = [program("psql"), "-XAtqc", statement, url or self.url("postgres")]
        return subprocess.check_output(command, encoding="utf-8").strip()

    @contextlib.contextmanager
    def database(self):
        """Yields the URL of an empty database."""
        name = f"home_{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name}")
        try:
            yield self.url(name)
        finally:
            self.sql(f"DROP DATABASE {name} WITH (FORCE)")

    def start(self):
        options = [f"--{name}={value}" for name, value in self._settings.items()]
        with self._log.open("w") as log:
            command = [program("postgres"), "-D", self._data, *options]
            self._process = subprocess.Popen(command, stdout=log, stderr=log, **self._as_owner)
        ready = "ready to accept connections"
        wait_for(lambda: ready in self._log.read_text() or self._process.poll() is not None)
        assert self._process.poll() is None, self._log.read_text()

    def stop(self):
        """Ends every connection. What was committed is there after `start`."""
        self._process.send_signal(signal.SIGINT)
        self._process.wait()

    @contextlib.contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()
