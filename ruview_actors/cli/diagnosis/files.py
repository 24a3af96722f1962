"""Are the stored files whole, private and writable? Everything here blocks."""

import os
import shlex
import shutil
import sqlite3
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import attrs

from ruview_actors.access.trail import Tampered, Trail
from ruview_actors.cli.diagnosis.alerts import check_alerts
from ruview_actors.cli.diagnosis.findings import Finding
from ruview_actors.duty.clock import read_calendar
from ruview_actors.history.status import seen_from_outside
from ruview_actors.history.store import Store
from ruview_actors.model.database_url import DatabaseUrl, Place
from ruview_actors.model.times import iso_utc, to_ms
from ruview_actors.settings.home import Home
from ruview_actors.settings.resolved import Settings
from ruview_actors.storage.database import FAULTS
from ruview_actors.storage.sql import REWRITE_S, StorageError
from ruview_actors.storage.sqlite import Watcher
from ruview_actors.vectors.file import VectorFile

LOW_SPACE_BYTES = 100 << 20
MAX_AUDIT_ROWS = 1_000_000
_SLOW_CLOCK_S = 60
_POSES_AT_ONCE = 10_000


def check_files(settings: Settings) -> Iterator[Finding]:
    home = settings.home
    places = [home.config_dir, home.data_dir]
    places += [settings.vector_file.parent] if settings.vector_file else []
    for directory in dict.fromkeys(places):
        yield _check_directory(directory)
    yield from _check_privacy(settings)
    yield from _check_clock(home)
    if url := home.data_url:
        yield (server := _check_server(url))
        if server.status != "ok":
            return
        yield from _check_left_behind(settings)
    yield from _check_database("audit", home.audit, _read_audit)
    history = _check_database("history", home.history, partial(_read_history, settings))
    yield from history or [_not_recording(settings)]
    if not history:
        yield from check_alerts(settings, None)
    elif history[0].code in ("recording", "not_recording"):  # the file is sound and current
        with closing(Store(settings)) as store:
            yield from check_alerts(settings, store)
    if poses := home.data_url or settings.vector_file:
        yield from _check_database("vectors", poses, _read_vectors)


def _check_server(url: DatabaseUrl) -> Finding:
    from ruview_actors.storage.postgres import connect

    try:
        connect(url).close()
    except StorageError as error:
        fix = "Start the database, or correct RUVIEW_DATABASE_URL or database_url."
        return Finding("problem", "database_unreachable", "storage", str(error), fix)
    return Finding("ok", "database_reachable", "storage", f"{url} answers")


def _check_left_behind(settings: Settings) -> Iterator[Finding]:
    home = settings.home
    paths = (home.history_file, home.audit_file, settings.vector_file)
    if left := [str(path) for path in paths if path and path.exists()]:
        message = f"this home is in PostgreSQL, and does not use {', '.join(left)}"
        fix = (
            "To move what they hold, run `backup` with RUVIEW_DATABASE_URL=off, then `restore`. "
            "Once it has moved, delete them."
        )
        yield Finding("warning", "files_left_behind", "storage", message, fix)


def _check_directory(directory: Path) -> Finding:
    existing = next(path for path in (directory, *directory.parents) if os.path.lexists(path))
    if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
        message = f"{existing} is not a directory that you can write to"
        fix = "Run this as the user that runs the bridge, or set RUVIEW_HOME."
        return Finding("problem", "home_unwritable", "storage", message, fix)
    if (free := shutil.disk_usage(existing).free) < LOW_SPACE_BYTES:
        message = f"only {free >> 20} MiB are free for {directory}"
        fix = "Free some space: on a full disk, nothing is recorded and biometrics are withheld."
        return Finding("warning", "disk_low", "storage", message, fix)
    state = "is writable" if existing == directory else "will be created"
    return Finding("ok", "home_writable", "storage", f"{directory} {state}")


def _check_clock(home: Home) -> Iterator[Finding]:
    calendar, now = read_calendar(home), time.time()
    calendar.note(now)
    if calendar.behind_s(now) > _SLOW_CLOCK_S:
        message = (
            f"the clock says {iso_utc(to_ms(now))}, which has already passed, "
            "so dates are wrong and grants with an end may be denied"
        )
        fix = f"Set the clock. If it is right now, stop the bridge and delete {home.clock_file}."
        yield Finding("warning", "clock_behind", "clock", message, fix)


def _check_privacy(settings: Settings) -> Iterator[Finding]:
    home = settings.home
    paths = (home.config_file, home.policy_file, home.audit_file, home.history_file)
    # Windows keeps access in lists that these bits do not show.
    readable = [
        str(path)
        for path in (*paths, settings.vector_file)
        if sys.platform != "win32"
        and path
        and os.path.exists(path)  # noqa: PTH110 - Path.exists raises if a parent is closed to us
        and path.stat().st_mode & 0o044
        and path.parent.stat().st_mode & 0o011
    ]
    if readable:
        message = f"other users of this machine may be able to read {', '.join(readable)}"
        fix = shlex.join(["chmod", "600", *readable])
        yield Finding("warning", "not_private", "storage", message, fix)


def _check_database(subject: str, path: Place, read: Callable[[Place], Finding]) -> list[Finding]:
    """Nothing for a file that does not exist yet."""
    try:
        if not isinstance(path, Path):
            return [read(path)]
        if not path.exists():
            return []
        if not os.access(path, os.R_OK | os.W_OK):
            fix = "Run this as the user that runs the bridge, or give the file to that user."
            return [Finding("problem", "file_unwritable", subject, f"{path} is closed to you", fix)]
        with tempfile.TemporaryDirectory() as scratch:
            read(fresh := Path(scratch, path.name))
            current = _header(fresh)
        found = Watcher().run(partial(_header, path), REWRITE_S)
        # Opening these would set them up or upgrade them, under an older release that runs.
        if found.is_blank or (found.kind == current.kind and found.version < current.version):
            return [Finding("ok", "file_older", subject, f"{path} is upgraded at the next start")]
        return [read(path)]
    except Tampered as error:
        fix = "Someone or something edited it. Keep a copy, and move it away to start a new trail."
        if not isinstance(path, Path):
            fix = "Someone or something edited it. Take a backup, and drop the schema ruview_audit."
        return [Finding("problem", "audit_broken", subject, f"{path}: {error}", fix)]
    except (*FAULTS, UnicodeError) as error:
        message = str(error) if isinstance(error, StorageError) else f"{path}: {error}"
        fix = "If it is damaged, stop the bridge, and restore the file or move it away."
        if not isinstance(path, Path):
            fix = (
                "The database's user must own the database, or be allowed to create schemas in it."
            )
        return [Finding("problem", "file_unusable", subject, message, fix)]


class _Header(NamedTuple):
    kind: int
    version: int
    is_blank: bool


def _header(path: Path) -> _Header:
    """Also checks the file's pages."""
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
        if database.execute("PRAGMA quick_check(1)").fetchall() != [("ok",)]:
            raise StorageError(f"{path} is damaged: it fails SQLite's integrity check")
        query = (
            "SELECT application_id, user_version, NOT EXISTS (SELECT 1 FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        )
        return _Header(*database.execute(query).fetchone())


def _read_audit(path: Place) -> Finding:
    with closing(Trail(path)) as trail:
        checked = sum(1 for _ in islice(trail.verify(), MAX_AUDIT_ROWS))
    message = f"{checked:,} rows are intact"
    if checked == MAX_AUDIT_ROWS:
        message = f"the oldest {message}; `ruview-actors audit verify` checks all"
    return Finding("ok", "audit_intact", "audit", message)


def _read_history(settings: Settings, path: Place) -> Finding:
    home = Home.at(path.parent) if isinstance(path, Path) else settings.home
    with closing(Store(attrs.evolve(settings, home=home))) as store:
        if seen_from_outside(home, store.coverage()).by != "nobody":
            return Finding("ok", "recording", "history", "a running bridge is recording")
    return _not_recording(settings)


def _not_recording(settings: Settings) -> Finding:
    if settings.config.alerts:
        message = "no bridge is recording, so no alert would be sent"
        return Finding("warning", "not_recording", "history", message, "ruview-actors serve")
    return Finding("ok", "not_recording", "history", "no bridge is recording right now")


def _read_vectors(path: Place) -> Finding:
    count = serial = 0
    with closing(VectorFile(path)) as file:
        while (page := file.read(serial, _POSES_AT_ONCE))[0]:
            count, serial = count + len(page[0]), page[1]
    return Finding("ok", "vectors_intact", "vectors", f"{count:,} poses are intact")
