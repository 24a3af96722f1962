"""Reads and atomically rewrites the policy: policy.json, or the same text in PostgreSQL.

Everything here blocks.
"""

import os
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from filelock import FileLock

from ruview_actors.access.document import MAX_FILE_BYTES, BrokenPolicy, Document, parse, render
from ruview_actors.model.errors import SetupError
from ruview_actors.settings.home import Home
from ruview_actors.storage.reserve import with_room
from ruview_actors.storage.sql import Connection, Schema, ServerError, StorageError, open_store

_LOCK_TIMEOUT_S = 20
_SYNC_PATIENCE_S = 4.0
SCHEMA = Schema(
    "ruview_policy",
    0x5256504F,  # "RVPO"
    ("CREATE TABLE policy (content BLOB); INSERT INTO policy VALUES (NULL)",),
)


def read_content(path: Path) -> bytes | None:
    try:
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        return None


def read_row(database: Connection) -> bytes | None:
    return next((content for (content,) in database.execute("SELECT content FROM policy")), None)


def refuse_if_left_behind(home: Home) -> None:
    """The defaults would undo the revocations of a home that is only half moved."""
    if home.config_url and home.policy_file.exists():
        reason = "it has no policy yet, and this machine has a policy.json"
        fix = f"Move the home with `backup` and `restore`, or: `policy import {home.policy_file}`"
        raise ServerError(f"cannot use {home.config_url}: {reason}. {fix}", reason)


def stored_policy(home: Home) -> bytes | None:
    """As it is, also if it is broken. Raises OSError and StorageError."""
    if not home.config_url:
        return read_content(home.policy_file)
    with closing(open_store(home.config_url, SCHEMA)) as database:
        return read_row(database)


def read_policy(home: Home) -> Document:
    """Raises SetupError."""
    try:
        return _parsed(home, stored_policy(home))
    except (OSError, StorageError) as error:
        raise _unusable(home, error) from None


def _parsed(home: Home, content: bytes | None) -> Document:
    if content is None:
        refuse_if_left_behind(home)
    try:
        return Document() if content is None else parse(content)
    except BrokenPolicy as error:
        raise _unusable(home, error) from None


def _unusable(home: Home, error: Exception) -> SetupError:
    place = "" if isinstance(error, ServerError) else f"{home.config_url or home.policy_file}: "
    return SetupError(f"{place}{error}. Everything is denied until it is fixed.")


def note_pause(path: Path, document: Document) -> None:
    """Keep a good policy's pause in a marker file, for a start at which the policy is broken."""
    with suppress(OSError):
        marker = _pause_marker(path)
        if not (document.paused or document.pause):
            marker.unlink(missing_ok=True)
        elif read_content(marker) != (content := render(_pause_of(document))):
            marker.touch(mode=0o600)
            marker.write_bytes(content)


def last_pause(path: Path) -> Document:
    """What `note_pause` kept. A marker that tells no terms is a pause with no end."""
    try:
        content = read_content(_pause_marker(path))
        return Document() if content is None else parse(content)
    except BrokenPolicy:
        return Document(paused=True)
    except OSError:
        return Document()


def _pause_of(document: Document) -> Document:
    return Document(paused=document.paused, pause=document.pause, everyone=())


def _pause_marker(path: Path) -> Path:
    return Path(f"{path.resolve()}.paused")


def _sync_unless_it_hangs(descriptor: int) -> None:
    """A revocation or a pause must take effect even then. Closes the descriptor."""
    failures: list[OSError] = []

    def sync() -> None:
        try:
            os.fsync(descriptor)
        except OSError as error:
            failures.append(error)
        finally:
            os.close(descriptor)

    (thread := threading.Thread(target=sync, daemon=True)).start()
    thread.join(_SYNC_PATIENCE_S)
    if failures:
        raise failures[0]


def edit_policy(home: Home, change: Callable[[Document], Document]) -> Document:
    """Apply `change` under a lock. A broken policy raises SetupError and is left alone."""
    document = Document()

    def edited(content: bytes | None) -> bytes:
        nonlocal document
        return render(document := change(_parsed(home, content)))

    replace_policy(home, edited)
    return document


def replace_policy(home: Home, rewrite: Callable[[bytes | None], bytes]) -> None:
    """Raises SetupError."""

    def checked(old: bytes | None) -> bytes:
        if len(content := rewrite(old)) > MAX_FILE_BYTES:
            raise ValueError("the policy would pass the limit of 4 MiB")
        return content

    try:
        if not home.config_url:
            # Renaming onto a symbolic link would replace the link and leave its target stale.
            return _replace_file(home.policy_file.resolve(), checked)
        with closing(open_store(home.config_url, SCHEMA)) as database, database.transaction():
            database.execute("UPDATE policy SET content = ?", (checked(read_row(database)),))
    except OSError as error:
        raise SetupError(f"cannot change {home.policy_file}: {error}") from None
    except (ValueError, StorageError) as error:
        raise SetupError(str(error)) from None


def _replace_file(path: Path, rewrite: Callable[[bytes | None], bytes]) -> None:
    draft = path.with_name(f"{path.name}.new")

    def write(content: bytes) -> None:
        draft.touch(mode=0o600)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            _sync_unless_it_hangs(os.dup(file.fileno()))
        draft.replace(path)

    with FileLock(f"{path}.lock", timeout=_LOCK_TIMEOUT_S, mode=0o600):
        content = rewrite(read_content(path))
        with_room(path.parent, lambda: write(content))
        with suppress(BrokenPolicy):
            note_pause(path, parse(content))
