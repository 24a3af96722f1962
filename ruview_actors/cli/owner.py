"""What the owner's commands share: argument types, settings, private files and audit entries."""

import os
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from io import FileIO
from pathlib import Path
from typing import Any

import click

from ruview_actors.access.document import agent_name
from ruview_actors.access.trail import OWNER, AuditEntry, Tampered, Trail
from ruview_actors.model.errors import SetupError
from ruview_actors.model.times import now_ms, parse_time
from ruview_actors.settings.config import DATABASE_LINE, Config, parse_config
from ruview_actors.settings.home import Home
from ruview_actors.settings.layout import Layout
from ruview_actors.settings.resolved import Settings, load_settings, with_database
from ruview_actors.storage.reserve import with_room
from ruview_actors.storage.sql import StorageError


class Parsed(click.ParamType[Any]):
    """An argument read by a function that raises ValueError."""

    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name = name
        self._parse = parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


AGENT = Parsed("agent", agent_name)


def record_owner_action(settings: Settings, action: str, reason: str) -> None:
    """A failure is reported, but never stops the owner from revoking or purging."""

    def record() -> None:
        with closing(Trail(settings.home.audit)) as trail:
            trail.append([AuditEntry(now_ms(), OWNER, action, None, True, reason)])

    try:
        with_room(settings.home.data_dir, record)
    except (StorageError, sqlite3.Error, Tampered) as error:
        click.echo(f"Warning: this is done, but not in the audit trail: {error}", err=True)


def owner_settings() -> Settings:
    """A broken config.toml must not keep the owner from pausing or revoking."""
    try:
        return load_settings(os.environ)
    except SetupError as error:
        home = Home.locate(os.environ)
        try:  # or a revocation would go to a file that no bridge reads
            home = with_database(home, os.environ, _configured_url(home))
        except ValueError:
            raise error from None
        click.echo(f"Warning: {error}", err=True)
        return Settings(home, Config(), Layout.of(Config()))


def _configured_url(home: Home) -> str | None:
    for path in (home.config_file, home.kept_config_file):
        with suppress(OSError):
            if line := DATABASE_LINE.search(path.read_bytes()):
                return parse_config(line[0]).database_url
    return None


def create_private(path: Path, *, replace: bool) -> FileIO:
    """Raises SetupError."""
    try:
        if replace and path.is_file():
            path.unlink()  # writing into it would keep its mode
        return FileIO(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600))
    except FileExistsError:
        raise SetupError(f"{path} exists; choose another name, or add --force.") from None
    except OSError as error:
        raise SetupError(f"cannot create {path}: {error.strerror}") from None


def time_option(name: str, text: str, settings: Settings) -> int:
    try:
        return max(0, parse_time(text, now_ms=now_ms(), zone=settings.time_zone))
    except ValueError as error:
        raise SetupError(f"{name}: {error}") from None
