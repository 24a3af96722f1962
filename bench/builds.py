"""Builds the native tools and peers on demand, outside the source tree."""

import hashlib
import os
import shutil
import subprocess
from functools import cache
from pathlib import Path

from filelock import FileLock

SOURCES = Path(__file__).parent
ROOT = SOURCES.parent
CACHE = ROOT / ".cache" / "bench"
CARGO = ("cargo", "build", "--release", "--quiet", "--target-dir", "target")

_ALL_CORES = ",".join(map(str, os.sched_getaffinity(0)))  # before the harness pins itself


@cache
def built(source: str, *command: str) -> Path:
    """A copy of `bench/<source>` in which `command` has run since the sources last changed."""
    origin, directory = SOURCES / source, CACHE / source
    digest = hashlib.sha256(repr(command).encode())
    for path in sorted(origin.rglob("*")):
        if path.is_file():
            digest.update(path.read_bytes())
    stamp = directory / ".built"

    def is_current() -> bool:
        return stamp.exists() and stamp.read_text() == digest.hexdigest()

    if is_current():
        return directory
    if not shutil.which(command[0]):
        raise RuntimeError(f"building {source} needs `{command[0]}`, which is not installed")
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / "build.lock"):
        if not is_current():
            print(f"  building {source}", flush=True)
            shutil.copytree(origin, directory, dirs_exist_ok=True)
            subprocess.run(
                ["nice", "taskset", "-c", _ALL_CORES, *command], cwd=directory, check=True
            )
            stamp.write_text(digest.hexdigest())
    return directory
