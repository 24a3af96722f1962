"""`backup`: the whole home in one file."""

import io
import os
import tempfile
from pathlib import Path

import click

from ruview_actors.access.policy_file import refuse_if_left_behind, stored_policy
from ruview_actors.cli.moving import OUTSIDE_VECTORS, export, is_shared
from ruview_actors.cli.owner import create_private, owner_settings, record_owner_action
from ruview_actors.model.errors import SetupError
from ruview_actors.settings.config import with_database_of
from ruview_actors.settings.resolved import Settings
from ruview_actors.storage.archive import files_in, write_archive
from ruview_actors.storage.database import FAULTS
from ruview_actors.storage.sql import StorageError

_IN_CONFIG_DIR = ("config.toml", "policy.json", "oauth.db", "plugins/")


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
def backup(file: Path, force: bool) -> None:
    """Copy settings, policy, events, history and all else of this home to FILE, a zip file.

    The bridge may be running. FILE holds secrets and is not encrypted, so keep it private.
    It leaves out database_url.
    """
    settings = owner_settings()
    if file.exists() and not force:
        raise SetupError(f"{file} exists; choose another name, or add --force.")
    if not os.access(file.parent, os.W_OK):
        raise SetupError(f"no backup was made: {file.parent} is missing, or cannot be written")
    try:
        with tempfile.TemporaryDirectory(dir=file.parent, suffix=".new") as scratch:
            if settings.home.config_url and stored_policy(settings.home) is None:
                refuse_if_left_behind(settings.home)
            if not (files := files_of(settings, Path(scratch))):
                place = settings.home.data_url or settings.home.data_dir
                raise SetupError(f"there is nothing to back up in {place}")
            save(files, file)
    except FAULTS as error:
        raise SetupError(f"no backup was made: {error}") from None
    record_owner_action(settings, "backup", f"{len(files)} files")
    click.echo(f"Files saved in {file}: {len(files)}.")


def files_of(settings: Settings, scratch: Path) -> dict[str, Path]:
    """By their names in a backup, which fit a home of one directory or of two."""
    home, files = settings.home, {}
    try:
        for directory in dict.fromkeys((home.config_dir, home.data_dir)):
            for path in files_in(directory):
                name = path.relative_to(directory).as_posix()
                is_config = directory == home.config_dir and (
                    directory != home.data_dir or name.startswith(_IN_CONFIG_DIR)
                )
                files[f"{'config' if is_config else 'data'}/{name}"] = path
    except OSError as error:
        raise SetupError(f"cannot read {error.filename}: {error.strerror}") from None
    if (poses := settings.vector_file) and poses.exists() and poses not in files.values():
        files[OUTSIDE_VECTORS] = poses
    for number, (name, path) in enumerate(files.items()):
        if "config.toml" in path.name:  # or a copy of it
            files[name] = scratch / f"{number}.toml"
            files[name].write_bytes(with_database_of(b"", path.read_bytes()))
    if url := home.data_url:
        files = {name: path for name, path in files.items() if not is_shared(name, path)}
        files |= export(home, url, scratch)
    return files


def save(files: dict[str, Path], file: Path, *, even_damaged: bool = False) -> None:
    """An earlier backup of that name is replaced only by a whole one. Raises SetupError."""
    draft = file.with_name(f"{file.name}.new")
    try:
        with (
            io.BufferedWriter(create_private(draft, replace=True)) as output,
            tempfile.TemporaryDirectory(dir=file.parent) as scratch,
        ):
            write_archive(output, files, Path(scratch), even_damaged=even_damaged)
            output.flush()
            os.fsync(output.fileno())
        draft.replace(file)
    except (OSError, StorageError) as error:
        draft.unlink(missing_ok=True)
        raise SetupError(f"no backup was made: {error}") from None
