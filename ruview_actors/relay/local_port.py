"""The way in to a running `serve`, for whoever can read its home.

`serve` listens on a loopback port of its own, and names it in a private file with two secrets: one
that lets a caller in, and the answer by which the caller knows that it is no impostor.
"""

import os
import socket
import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress

from ruview_actors.directories import readable_run_directories, remove

VERSION = b"1"
SUFFIX = ".port"
BEAT_S = 0.5  # `serve` sends an empty line this often
SILENCE_S = 2.5  # after which it counts as frozen
_SOURCE_VARIABLES = ("RUVIEW_SENSING_SERVER_URL", "RUVIEW_HOST", "RUVIEW_PORT", "RUVIEW_MQTT_URL")


def connect_to_serve(data_dir: str, agent: str, tools: str = "") -> socket.socket | None:
    """A connection on which MCP goes as on stdio, or None if no `serve` lets us in. Blocks."""
    for path in _port_files(data_dir):
        connection = socket.socket()
        with suppress(OSError, ValueError):
            with open(path, "rb") as file:
                version, port, secret, answer = file.read(256).split()
            if version == VERSION:
                connection.settimeout(SILENCE_S)
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                connection.connect(("127.0.0.1", int(port)))
                terms = (text.encode().hex().encode() for text in (agent, tools, sources()))
                connection.sendall(b" ".join((secret, *terms)) + b"\n")
                if connection.recv(len(answer)) == answer:
                    return connection
        connection.close()
    return None


def sources() -> str:
    """Stands for the addresses in this process's environment. Empty if it names none."""
    values = (os.environ.get(name, "").strip() for name in _SOURCE_VARIABLES)
    named = " ".join(value for value in values if value.lower() not in ("", "off"))
    return named and f"{zlib.crc32(os.fsencode(named)):x}"


def _port_files(data_dir: str) -> Iterator[str]:
    if sys.platform == "win32":
        return  # its pipes cannot be polled, which the relay needs
    for place in readable_run_directories(data_dir):
        with suppress(OSError):
            for name in sorted(os.listdir(place)):
                if name.endswith(SUFFIX) and _may_be_running(name.partition("-")[0]):
                    yield os.path.join(place, name)


def clear_abandoned(data_dir: str) -> None:
    """Remove the files that killed processes left."""
    for place in readable_run_directories(data_dir):
        with suppress(OSError):
            for name in os.listdir(place):
                if name.endswith(SUFFIX) and not _may_be_running(name.partition("-")[0]):
                    remove(os.path.join(place, name))


def _may_be_running(pid: str) -> bool:
    try:
        os.kill(int(pid), 0)
    except (ProcessLookupError, ValueError):
        return False
    except PermissionError:
        pass
    return True
