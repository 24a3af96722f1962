"""`restore`: put a backup's files back."""

import tempfile
from contextlib import suppress
from pathlib import Path

import attrs
import click

from ruview_actors.access.document import render
from ruview_actors.access.edits import keep_revocations
from ruview_actors.access.policy_file import read_policy, stored_policy
from ruview_actors.access.switches import running
from ruview_actors.access.trail import Trail
from ruview_actors.cli.backup import files_of, save
from ruview_actors.cli.moving import OUTSIDE_VECTORS, is_shared, take_in
from ruview_actors.cli.owner import owner_settings, record_owner_action
from ruview_actors.duty.claim_table import is_running
from ruview_actors.history.store import Store
from ruview_actors.model.errors import SetupError
from ruview_actors.model.times import now_ms
from ruview_actors.settings.config import read_config, with_database_of
from ruview_actors.settings.home import Home
from ruview_actors.settings.resolved import Settings
from ruview_actors.storage.archive import SAVED_BY_RESTORE, put_in_place, unpack
from ruview_actors.storage.database import FAULTS


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--yes", "-y", is_flag=True, help="Do not ask before replacing what the home holds.")
def restore(file: Path, yes: bool) -> None:
    """Put back the home that `backup` saved in FILE.

    What the home holds now is first saved beside it. The bridge may be running. It goes to
    the database that this home uses, whichever it came from.
    """
    settings = owner_settings()
    home = settings.home
    home.create()
    try:
        with (
            tempfile.TemporaryDirectory(dir=home.data_dir, suffix=".new") as incoming,
            tempfile.TemporaryDirectory(dir=home.data_dir, suffix=".new") as outgoing,
        ):
            names = unpack(file, scratch := Path(incoming))
            _try_out(settings, Home(scratch / "config", scratch / "data"))
            if present := files_of(settings, Path(outgoing)):
                _save_present(home, present, ask=not yes)
            _keep_later_decisions(home, Home(scratch / "config", scratch / "data"))
            _put_back(home, {name: scratch / name for name in names})
    except FAULTS as error:
        raise SetupError(f"cannot restore: {error}") from None
    record_owner_action(settings, "restore", f"{len(names)} files")
    click.echo(f"Files restored: {len(names)}. What you had revoked since stays revoked.")
    _name_switches(settings)
    if is_running(home):
        click.echo("Restart the running bridge, for it to take up the routine and poses too.")


def _keep_later_decisions(home: Home, unpacked: Home) -> None:
    """Revocations and the resident's switches: an old pause must not silence today's alerts."""
    with suppress(SetupError):  # a broken policy tells of none
        if not unpacked.policy_file.exists() or stored_policy(home) is None:
            return
        backup, now = read_policy(unpacked), read_policy(home)
        kept = attrs.evolve(
            keep_revocations(backup, now), paused=now.paused, pause=now.pause, away=now.away
        )
        if kept != backup:
            unpacked.policy_file.write_bytes(render(kept))


def _name_switches(settings: Settings) -> None:
    with suppress(SetupError):
        policy, now = read_policy(settings.home), now_ms() / 1000
        if policy.pause_at(now):
            click.echo("Sensing is paused. To end that: ruview-actors policy resume")
        if running(policy.away, now):
            click.echo("Marked as away, unless sensed since. To end that: ruview-actors away --end")


def _put_back(home: Home, files: dict[str, Path]) -> None:
    if config := files.get("config/config.toml"):
        config.write_bytes(with_database_of(read_config(home.config_file), config.read_bytes()))
    if url := home.data_url:
        take_in(home, url, files)
        files = {name: path for name, path in files.items() if not is_shared(name, path)}
    folders = {"config": home.config_dir, "data": home.data_dir}
    for name, path in files.items():
        folder, _, rest = name.partition("/")
        if folder in folders:
            put_in_place(path, folders[folder] / rest)
    if OUTSIDE_VECTORS in files:
        poses = owner_settings().vector_file or home.data_dir / "vectors.db"
        put_in_place(files[OUTSIDE_VECTORS], poses)


def _try_out(settings: Settings, unpacked: Home) -> None:
    """Refuses a newer format, and upgrades an older one, before any file is replaced."""
    if unpacked.history_file.exists():
        Store(attrs.evolve(settings, home=unpacked)).close()
    if unpacked.audit_file.exists():
        Trail(unpacked.audit_file).close()
    try:
        read_policy(unpacked)
    except SetupError:
        click.echo("Warning: the backup's policy.json cannot be used as it is.", err=True)


def _save_present(home: Home, present: dict[str, Path], *, ask: bool) -> None:
    if ask:
        question = "Replace this home's settings, policy and data with the backup's?"
        click.confirm(question, abort=True, err=True)
    earlier = home.data_dir / SAVED_BY_RESTORE.replace("*", str(now_ms()))
    save(present, earlier, even_damaged=True)
    click.echo(f"What it held is saved in {earlier}, until the next `purge`.")
