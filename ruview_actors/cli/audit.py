"""`audit`: who asked for what."""

import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime

import click
import msgspec

from ruview_actors.access.trail import Tampered, Trail
from ruview_actors.cli.owner import owner_settings, time_option
from ruview_actors.model.errors import SetupError
from ruview_actors.model.text import printable
from ruview_actors.settings.resolved import Settings
from ruview_actors.storage.sql import StorageError, is_absent


@click.group(invoke_without_command=True)
@click.option("--agent", help="Only this agent.")
@click.option("--since", default="0", help="An ISO time, Unix ms, or an age such as 8h.")
@click.option("--limit", type=click.IntRange(1, 1_000_000), default=50, show_default=True)
@click.option("--json", "as_json", is_flag=True, help="One JSON object a line.")
@click.pass_context
def audit(context: click.Context, agent: str | None, since: str, limit: int, as_json: bool) -> None:
    """Show the newest decisions and policy changes, oldest first."""
    if context.invoked_subcommand:
        return
    settings = owner_settings()
    since_ms = time_option("--since", since, settings)
    if is_absent(settings.home.audit):
        click.echo("Nothing has been audited yet.", err=True)
        return
    with _opened(settings) as trail:
        entries = trail.newest(
            agent=agent and agent.strip().lower(), since_ms=since_ms, before_id=None, limit=limit
        )
    for entry in reversed(entries):
        if as_json:
            click.echo(msgspec.json.encode(entry))
            continue
        moment = datetime.fromtimestamp(entry.timestamp_ms / 1000, settings.time_zone)
        line = (
            f"{moment.isoformat(' ', 'seconds')}  {'allowed' if entry.allowed else 'DENIED '}  "
            f"{entry.agent_id:<12} {entry.tool:<24} {entry.node_id or '-':<6} {entry.reason}"
        )
        click.echo(printable(line if entry.count == 1 else f"{line} (x{entry.count})"))


@audit.command()
@click.option("--head", metavar="HASH", help="Also require a hash that an earlier check printed.")
def verify(head: str | None) -> None:
    """Check that no row was changed, added or removed. Exits with 1 if one was."""
    settings = owner_settings()
    if is_absent(settings.home.audit):
        raise SetupError(f"there is no audit trail at {settings.home.audit_file}")
    wanted, checked, last = head and head.strip().lower(), 0, ""
    with _opened(settings) as trail:
        try:
            with click.progressbar(
                trail.verify(),
                length=trail.row_count(),
                file=sys.stderr,
                hidden=not sys.stderr.isatty(),
                update_min_steps=10_000,
            ) as rows:
                for _, digest in rows:
                    checked, last = checked + 1, digest.hex()
                    if last == wanted:
                        wanted = None
            if wanted:
                raise Tampered("no row has that hash, so it was rewritten or has aged out")
        except Tampered as error:
            click.echo(f"The audit trail is broken: {error}.")
            raise SystemExit(1) from None
    click.echo(f"The audit trail is intact: {checked} rows. Head: {last or 'none'}")


@contextmanager
def _opened(settings: Settings) -> Iterator[Trail]:
    try:
        with closing(Trail(settings.home.audit)) as trail:
            yield trail
    except (StorageError, sqlite3.Error) as error:
        raise SetupError(f"the audit trail cannot be read: {error}") from None
