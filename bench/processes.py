"""Starts programs on the measured core, and reads what they use."""

import ctypes
import os
import shutil
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TypeVar

import attrs
import psutil

from bench.builds import CACHE

T = TypeVar("T")

_CORES = sorted(os.sched_getaffinity(0))
SERVER_CORE, GENERATOR_CORE = _CORES[-1], _CORES[0]

# A real installation's settings must not reach a benchmark, and Python runs from cached bytecode,
# as it does once installed.
_WITHHELD = ("RUVIEW_", "RVAGENT_", "PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED")
_ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(_WITHHELD)}
_ENVIRONMENT["PYTHONPYCACHEPREFIX"] = str(CACHE / "bytecode")


@attrs.frozen
class Command:
    words: Sequence[str | Path]
    environment: Mapping[str, str] = attrs.Factory(dict)
    core: int = SERVER_CORE

    def popen(self, stdout: int | IO[bytes], stderr: int | IO[bytes]) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            ["taskset", "-c", str(self.core), *self.words],
            env={**_ENVIRONMENT, **self.environment},
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=stderr,
        )

    def timed(self) -> tuple[float, str]:
        """Run to the end: the milliseconds that took, and the output. Raises if it fails."""
        began = time.perf_counter()
        with self.popen(subprocess.PIPE, subprocess.PIPE) as process:
            try:
                output, errors = process.communicate(timeout=120)
            finally:
                process.kill()
        elapsed_ms = (time.perf_counter() - began) * 1000
        if process.returncode:
            raise RuntimeError(f"{self.words} failed: {(errors or output).decode()[-1000:]}")
        return elapsed_ms, output.decode()

    def median_ms(self, runs: int) -> float:
        return statistics.median(self.timed()[0] for _ in range(runs))


@attrs.frozen
class Process:
    popen: subprocess.Popen[bytes]
    _log: IO[bytes]

    @property
    def pid(self) -> int:
        """Of the program itself, also when a profiler wraps it."""
        wrapped = psutil.Process(self.popen.pid).children(recursive=True)
        return wrapped[-1].pid if wrapped else self.popen.pid

    def output(self) -> str:
        return os.pread(self._log.fileno(), 1 << 20, 0).decode(errors="replace")

    def cpu_s(self) -> float:
        """From the process's own clock: /proc counts in steps of 10 ms."""
        clock = ctypes.c_int()
        if error := ctypes.CDLL(None).clock_getcpuclockid(self.pid, ctypes.byref(clock)):
            raise OSError(error, os.strerror(error))
        return time.clock_gettime(clock.value)

    def cpu_share(self, seconds: float) -> float:
        """The share of a core that it uses over the coming `seconds`."""
        used, began = self.cpu_s(), time.perf_counter()
        time.sleep(seconds)
        return (self.cpu_s() - used) / (time.perf_counter() - began)

    def resident_mb(self) -> float:
        return float(psutil.Process(self.pid).memory_info().rss) / 1e6

    def wait_for(self, what: str, look: Callable[[], T | None], seconds: float = 60) -> T:
        deadline = time.monotonic() + seconds
        while not (found := look()):
            if self.popen.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"waited in vain for {what}")
            time.sleep(0.01)
        return found

    def wait_for_port(self, port: int) -> None:
        def is_open() -> bool:
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        self.wait_for(f"port {port} to open", is_open)


@contextmanager
def running(command: Command, *, piped: bool = False) -> Iterator[Process]:
    """Runs `command` for the length of the block. A failure in it carries the program's output."""
    with (
        tempfile.TemporaryFile() as log,
        command.popen(subprocess.PIPE if piped else log, log) as popen,
    ):
        process = Process(popen, log)
        try:
            yield process
        except Exception as error:
            if output := process.output()[-2000:]:
                error.add_note(f"Output of {' '.join(map(str, command.words))}:\n{output}")
            raise
        finally:
            with suppress(psutil.NoSuchProcess, subprocess.TimeoutExpired):
                if popen.poll() is None:
                    psutil.Process(process.pid).terminate()
                    popen.wait(20)
            popen.kill()


def find_program(name: str) -> str:
    if path := shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin"):
        return path
    raise RuntimeError(f"this scenario needs `{name}`, which is not installed")


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])
