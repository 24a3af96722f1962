"""A whole home in one zip file. Everything here blocks, and is safe while a bridge runs."""

import json
import os
import shutil
import sqlite3
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from ruview_actors.directories import RUN_NAME
from ruview_actors.storage.reserve import RESERVE_NAME
from ruview_actors.storage.sql import REWRITE_S, StorageError
from ruview_actors.storage.sqlite import BUSY_TIMEOUT_S, Watcher, checkpoint

FORMAT_VERSION = 1
SAVED_BY_RESTORE = "before-restore-*.zip"  # in the data directory
_MANIFEST = "ruview-actors-backup.json"
_PASSING = ("-wal", "-shm", "-journal", ".lock", ".new", ".recorder")
_SQLITE = b"SQLite format 3\0"


def files_in(directory: Path) -> Iterator[Path]:
    """Every file but those that matter only to a running process, and earlier backups."""
    for folder, folders, names in os.walk(directory):
        is_top = Path(folder) == directory
        folders[:] = [
            f
            for f in folders
            if not f.endswith(("__pycache__", ".new")) and (f, is_top) != (RUN_NAME, True)
        ]
        for name in sorted(names):
            path = Path(folder, name)
            is_passing = name.endswith(_PASSING) or (is_top and name == RESERVE_NAME)
            if not is_passing and path.is_file() and not _is_backup(path):
                yield path


def _is_backup(path: Path) -> bool:
    """The manifest comes first, and its name follows a header of 30 bytes."""
    with path.open("rb") as file:
        return file.read(30 + len(_MANIFEST))[30:] == _MANIFEST.encode()


def write_archive(
    output: BinaryIO, files: Mapping[str, Path], scratch: Path, *, even_damaged: bool = False
) -> None:
    """`files` are by their names in it. Raises StorageError and OSError."""
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps({"version": FORMAT_VERSION}))
        for name, path in files.items():
            copy = scratch / "copy"
            copy.unlink(missing_ok=True)
            try:
                if is_database := _is_database(path):
                    _copy_database(path, copy)
                    _check(copy)
            except sqlite3.Error as error:
                if not even_damaged:
                    raise StorageError(f"{path} cannot be copied: {error}") from None
                is_database = False
            archive.write(copy if is_database else path, name)


def unpack(path: Path, scratch: Path) -> list[str]:
    """Into `scratch`, checking all of it. Returns the names. Raises StorageError and OSError."""
    try:
        with zipfile.ZipFile(path) as archive:
            if json.loads(archive.read(_MANIFEST))["version"] > FORMAT_VERSION:
                raise StorageError(f"{path} is of a newer format; upgrade ruview-actors")
            members = [each for each in archive.infolist() if each.filename != _MANIFEST]
            if sum(each.file_size for each in members) > shutil.disk_usage(scratch).free:
                raise StorageError(f"there is no room to unpack {path}")
            for member in members:
                name = PurePosixPath(member.filename)
                if name.is_absolute() or ".." in name.parts or set(member.filename) & {"\\", ":"}:
                    raise ValueError("it names a file outside the home")
                if not member.is_dir() and _is_database(
                    file := Path(archive.extract(member, scratch))
                ):
                    _check(file)
    except (KeyError, TypeError):
        raise StorageError(f"{path} was not made by `ruview-actors backup`") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, sqlite3.Error) as error:
        raise StorageError(f"{path} is damaged, or is no backup: {error}") from None
    return [member.filename for member in members if not member.is_dir()]


def put_in_place(source: Path, target: Path) -> None:
    """Whole or not at all. A database is written through SQLite, so that its users see it."""
    target = target.resolve()
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if _is_database(source) and target.exists() and _is_database(target):
        try:
            return _copy_database(source, target)
        except sqlite3.OperationalError:
            raise
        except sqlite3.DatabaseError:
            pass  # too damaged to be written, so it is replaced
    draft = target.with_name(f"{target.name}.restore.new")
    draft.touch(mode=0o600)
    with source.open("rb") as content, draft.open("wb") as file:
        shutil.copyfileobj(content, file)
        file.flush()
        os.fsync(file.fileno())
    for suffix in ("-wal", "-shm"):  # SQLite would play an old log into the new file
        Path(f"{target}{suffix}").unlink(missing_ok=True)
    draft.replace(target)


def _is_database(path: Path) -> bool:
    return application_id(path) is not None


def application_id(path: Path) -> int | None:
    """Which kind of store a file is."""
    with path.open("rb") as file:
        header = file.read(72)
    return int.from_bytes(header[68:]) if header.startswith(_SQLITE) else None


def _copy_database(source: Path, target: Path) -> None:
    Watcher().run(partial(_copy_pages, source, target), REWRITE_S)


def _copy_pages(source: Path, target: Path) -> None:
    """One moment of it, with what is still in its log."""
    patience = iter(range(6))

    def give_up_if_locked(status: int, remaining: int, total: int) -> None:
        if next(patience, None) is None:
            raise sqlite3.OperationalError("another program keeps it locked")

    with (
        closing(sqlite3.connect(source, timeout=BUSY_TIMEOUT_S)) as reading,
        closing(sqlite3.connect(target, timeout=BUSY_TIMEOUT_S, isolation_level=None)) as writing,
    ):
        writing.execute("PRAGMA wal_autocheckpoint = 0")
        reading.backup(writing, progress=give_up_if_locked)
        checkpoint(writing)


def _check(path: Path) -> None:
    with closing(sqlite3.connect(path)) as database:
        if database.execute("PRAGMA integrity_check(1)").fetchall() != [("ok",)]:
            raise sqlite3.DatabaseError("it fails SQLite's integrity check")
