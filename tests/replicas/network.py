"""Machines as network namespaces, joined to a hub that is a namespace too (Linux, as root)."""

import contextlib
import ctypes
import os
import subprocess
import sys

import pytest

from tests.support.mosquitto import program

SERVICES, DATABASE = "10.9.0.1", "10.9.0.2"  # the hub's addresses
_CLONE_NEWNET = 0x40000000
_OWN = "/proc/thread-self/ns/net"


def ip(*lines):
    subprocess.run([program("ip"), "-batch", "-"], input="\n".join(lines), text=True, check=True)


class Namespace:
    def __init__(self, stack):
        if sys.platform != "linux":
            pytest.skip("it needs network namespaces")
        self._libc = ctypes.CDLL(None)
        with self._returning():
            if self._libc.unshare(_CLONE_NEWNET):
                pytest.skip("it needs the right to make network namespaces")
            self._descriptor = os.open(_OWN, os.O_RDONLY)
            stack.callback(os.close, self._descriptor)
            ip("link set lo up")
        self.path = f"/proc/{os.getpid()}/fd/{self._descriptor}"

    @contextlib.contextmanager
    def entered(self):
        """For this thread, and for good for the sockets, threads and processes that it makes."""
        with self._returning():
            assert self._libc.setns(self._descriptor, _CLONE_NEWNET) == 0
            yield

    @contextlib.contextmanager
    def _returning(self):
        with open(_OWN, "rb") as before:  # noqa: PTH123
            try:
                yield
            finally:
                self._libc.setns(before.fileno(), _CLONE_NEWNET)


class Hub(Namespace):
    def __init__(self, stack):
        super().__init__(stack)
        with self.entered():
            ip(f"addr add {SERVICES} dev lo", f"addr add {DATABASE} dev lo")


class Machine(Namespace):
    def __init__(self, stack, hub, number):
        super().__init__(stack)
        self._hub, self.address = hub, f"10.9.1.{number}"
        with hub.entered():
            ip(
                f"link add to{number} up type veth peer eth0 netns {self.path}",
                f"route add {self.address} dev to{number}",
            )
        with self.entered():
            ip(
                f"addr add {self.address} dev eth0",
                "link set eth0 up",
                "route add default dev eth0",
            )

    @contextlib.contextmanager
    def cut_off(self, *addresses):
        """Packets vanish both ways, and neither side is told."""

        def run(namespace, line):
            with namespace.entered():
                ip(*map(line.format, addresses))

        run(self, "neigh replace {} dev eth0 lladdr 02:00:00:00:00:01 nud permanent")
        run(self._hub, f"rule add from {{}} to {self.address} blackhole")
        try:
            yield
        finally:
            run(self._hub, f"rule del from {{}} to {self.address} blackhole")
            run(self, "neigh del {} dev eth0")
