"""Reads and atomically rewrites policy.json. Everything here blocks."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from ruview_actors.access.document import MAX_FILE_BYTES, BrokenPolicy, Document, parse, render
from ruview_actors.model.errors import SetupError
from ruview_actors.storage.reserve import with_room

_LOCK_TIMEOUT_S = 20
_SYNC_PATIENCE_S = 4.0


def read_content(path: Path) -> bytes | None:
    try:
        with path.open("rb") as file:
            return file.read(MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        return None


def read_policy(path: Path) -> Document:
    try:
        content = read_content(path)
        return Document() if content is None else parse(content)
    except (OSError, BrokenPolicy) as error:
        raise SetupError(f"{path}: {error}. Everything is denied until it is fixed.") from None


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


def edit_policy(path: Path, change: Callable[[Document], Document]) -> Document:
    """Apply `change` under a lock. A broken file raises SetupError and is left alone."""
    # Renaming onto a symbolic link would replace the link and leave its target stale.
    path = path.resolve()
    draft = path.with_name(f"{path.name}.new")

    def write(content: bytes) -> None:
        draft.touch(mode=0o600)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            _sync_unless_it_hangs(os.dup(file.fileno()))
        draft.replace(path)

    try:
        with FileLock(f"{path}.lock", timeout=_LOCK_TIMEOUT_S, mode=0o600):
            document = change(read_policy(path))
            content = render(document)
            if len(content) > MAX_FILE_BYTES:
                raise ValueError("the policy would pass the limit of 4 MiB")
            with_room(path.parent, lambda: write(content))
            note_pause(path, document)
    except OSError as error:
        raise SetupError(f"cannot change {path}: {error}") from None
    except ValueError as error:
        raise SetupError(str(error)) from None
    return document
