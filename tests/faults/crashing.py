"""The test's end of `driver.py`."""

import contextlib
import json
import socket
import sys
import threading
from unittest import mock

from tests.support import home as homes
from tests.support.clients import TIMEOUT_S


class ProcessEnded(Exception):
    pass


class Actors:
    """The supervision tree of another process."""

    def __init__(self, listener):
        self._listener = listener
        self._lock = threading.Lock()
        self._file = None

    def paths(self):
        return self._ask("paths")

    def tasks(self):
        return self._ask("tasks")

    def crash(self, path):
        """Returns once the actor is back, with the seconds that took."""
        return self._ask("crash", path)

    def close(self):
        if self._file:
            self._file.close()

    def _ask(self, *command):
        with self._lock:
            if self._file is None:
                with self._listener.accept()[0] as connection:
                    connection.settimeout(TIMEOUT_S)
                    self._file = connection.makefile("rwb", buffering=0)
            with contextlib.suppress(ConnectionError):
                self._file.write(json.dumps(command).encode())
                if answer := self._file.readline():
                    return json.loads(answer)
        raise ProcessEnded


@contextlib.contextmanager
def driven(starting):
    """`with driven(home.serve()) as (server, actors)`; `home.stdio()` works too."""
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        contextlib.closing(Actors(listener)) as actors,
        contextlib.ExitStack() as stack,
    ):
        listener.settimeout(TIMEOUT_S)
        command = [sys.executable, "-m", "tests.faults.driver", str(listener.getsockname()[1])]
        with mock.patch.object(homes, "COMMAND", command):
            started = stack.enter_context(starting)
        yield started, actors


def unexpected_errors(log):
    """The error lines of a server's log, besides those about the crashes that we caused."""
    lines = log.splitlines()
    serious = [x for x in lines if any(w in x for w in (" error ", " critical ", "Traceback"))]
    return [line for line in serious if " crashed: Killed" not in line]
