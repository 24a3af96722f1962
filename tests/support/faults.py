"""Wrong clocks, hanging and full disks and freezes, for a home's real processes alone."""

import contextlib
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest


class Faults:
    """Processes that `home` starts from now on are subject to these."""

    def __init__(self, home, directory):
        if sys.platform != "linux" or not shutil.which("cc"):
            pytest.skip("it preloads a library, which needs Linux and a C compiler")
        self._directory, library = directory, directory / "faulty.so"
        source = Path(__file__).with_name("faulty.c")
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source, "-ldl"], check=True)
        home.env |= {"LD_PRELOAD": str(library), "FAULTS": str(directory)}

    def set_clock(self, off_by_s):
        (draft := self._directory / "clock.new").write_text(str(int(off_by_s)))
        draft.replace(self._directory / "clock")

    @contextlib.contextmanager
    def hanging_disk(self):
        (flag := self._directory / "hang").touch()
        try:
            yield
        finally:
            flag.unlink()


@contextlib.contextmanager
def frozen(process):
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


class SmallDisk:
    """A tmpfs over an empty directory."""

    def __init__(self, path, megabytes=24):
        self._path, self._size = path, f"size={megabytes}m,mode=0700"

    def __enter__(self):
        command = ["mount", "-t", "tmpfs", "-o", self._size, "tmpfs", self._path]
        if sys.platform != "linux" or subprocess.run(command, capture_output=True).returncode:
            pytest.skip("it mounts a tmpfs, which needs root on Linux")
        return self

    def __exit__(self, *_):
        subprocess.run(["umount", "--lazy", self._path], check=True)

    def fill(self):
        with contextlib.suppress(OSError), (self._path / "filler").open("ab", 0) as file:
            while True:
                file.write(bytes(65_536))

    def make_read_only(self):
        subprocess.run(["mount", "-o", "remount,ro", self._path], check=True)
