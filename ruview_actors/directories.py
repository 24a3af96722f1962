"""Where a home is, and where its processes meet. The relay needs it, so it imports little."""

import os
import stat
import sys
import zlib
from collections.abc import Mapping

RUN_NAME = "run"


def home_directories(environ: Mapping[str, str]) -> tuple[str, str]:
    """Those of the configuration and of the data. A `~user` who does not exist is left as it is."""
    if directory := environ.get("RUVIEW_HOME", "").strip():
        return (os.path.expanduser(directory),) * 2
    import platformdirs

    directories = platformdirs.PlatformDirs("ruview-actors", appauthor=False)
    return directories.user_config_dir, directories.user_data_dir


def run_directories(data_dir: str) -> list[str]:
    """A process writes in the first that it can, and reads them all.

    The second is for a home that is read-only or full.
    """
    places = [os.path.join(data_dir, RUN_NAME)]
    if sys.platform != "win32":
        name = zlib.crc32(os.fsencode(os.path.realpath(data_dir)))
        shared = os.environ.get("TMPDIR") or "/tmp"
        places.append(os.path.join(shared, f"ruview-actors-{os.getuid()}-{name:08x}"))
    return places


def readable_run_directories(data_dir: str) -> list[str]:
    own, *spare = run_directories(data_dir)
    return [own, *filter(_is_private, spare)]


def create_file(data_dir: str, name: str, content: bytes) -> str:
    """Put a private file, whole, in the first place that takes it. Raises OSError."""
    failure = OSError()
    for place in run_directories(data_dir):
        path = os.path.join(place, name)
        draft = f"{path}.{os.getpid()}"
        try:
            os.makedirs(place, mode=0o700, exist_ok=True)
            if place in readable_run_directories(data_dir):
                with open(draft, "wb", opener=lambda p, flags: os.open(p, flags, 0o600)) as file:
                    file.write(content)
                os.replace(draft, path)
                return path
        except OSError as error:
            failure = error
            remove(draft)
    raise failure


def remove(path: str) -> None:
    try:
        os.unlink(path)
    except OSError:
        return


def _is_private(place: str) -> bool:
    """Anyone can make a directory of that name among the temporary files."""
    try:
        found = os.lstat(place)
    except OSError:
        return False
    is_ours = sys.platform != "win32" and found.st_uid == os.getuid()
    return is_ours and stat.S_ISDIR(found.st_mode) and not found.st_mode & 0o077
