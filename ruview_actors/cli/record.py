"""`record`: a sensing server's stream, in a file that `--replay` plays."""

import errno
import math
import os
import signal
import time
from collections.abc import Callable
from io import FileIO
from pathlib import Path

import click
import msgspec
import trio

from ruview_actors.access.policy_file import read_policy
from ruview_actors.cli.asking import DURATION
from ruview_actors.cli.owner import create_private, record_owner_action
from ruview_actors.demo.replay import FORMAT_VERSION
from ruview_actors.model.errors import SetupError, ungrouped
from ruview_actors.model.times import now_ms
from ruview_actors.sensing.links.following import chosen_server, follow
from ruview_actors.sensing.wire.frames import MAX_MESSAGE_BYTES
from ruview_actors.settings.endpoints import Server
from ruview_actors.settings.resolved import Settings, load_settings

_TICK_S = 0.5


class _Recording:
    """The file is made at the first frame, and always ends with a whole line."""

    def __init__(self, path: Path, *, replace: bool) -> None:
        self.frames = self.skipped = self.size = 0
        self._path, self._replace = path, replace
        self._file: FileIO | None = None

    async def add(self, message: str | bytes) -> None:
        try:
            frame = msgspec.json.format(
                message if isinstance(message, str) else message.decode(), indent=-1
            )
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            frame = ""
        line = f'{{"t":{now_ms() / 1000},"frame":{frame}}}\n'
        if frame.startswith("{") and len(line) <= MAX_MESSAGE_BYTES:
            await trio.to_thread.run_sync(self._append, line.encode())
        else:
            self.skipped += 1

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _append(self, line: bytes) -> None:
        if self._file is None:
            self._file = create_private(self._path, replace=self._replace)
            line = b'{"version":%d}\n%b' % (FORMAT_VERSION, line)
        try:
            if self._file.write(line) != len(line):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        except OSError as error:
            self._file.truncate(self.size)
            raise SetupError(f"cannot write {self._path}: {error.strerror}") from None
        self.frames += 1
        self.size += len(line)


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--for", "seconds", type=DURATION, help="Such as 90 or 10m.  [default: until Ctrl-C]")
@click.option("--server", "name", help="Which of the servers named in config.toml.")
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
def record(file: Path, seconds: float | None, name: str | None, force: bool) -> None:
    """Capture the sensing server's stream in FILE, for `serve --replay FILE`.

    The file holds everything that RuView sends, vital signs included, so only you can read it.
    """
    from ruview_actors.cli.progress import timed_bar

    settings = load_settings(os.environ)
    server = chosen_server(settings, name)
    _refuse_if_paused(settings)
    if file.exists() and not force:
        raise SetupError(f"{file} exists; choose another name, or add --force.")
    settings.home.create()
    record_owner_action(settings, "record", server.name or "the sensing server")
    recording = _Recording(file, replace=force)
    seconds = math.inf if seconds is None else seconds
    try:
        with timed_bar("connecting", seconds) as show, ungrouped():
            trio.run(_capture, settings, server, recording, seconds, show)
    finally:
        recording.close()
        if recording.frames:
            skipped = f", and skipped {recording.skipped} unfit" if recording.skipped else ""
            click.echo(f"Recorded {_amount(recording)} in {file}{skipped}.", err=True)
    if not recording.frames:
        raise SetupError("no frame came, so no file was made; `ruview-actors doctor` tells why.")


async def _capture(
    settings: Settings,
    server: Server,
    recording: _Recording,
    seconds: float,
    show: Callable[[str], None],
) -> None:
    lost: str | None = None

    def on_link(reason: str | None) -> None:
        nonlocal lost
        lost = reason

    async def supervise() -> None:
        while True:
            show(_amount(recording) + (f"; reconnecting: {lost}" if lost else ""))
            await trio.sleep(_TICK_S)
            await trio.to_thread.run_sync(_refuse_if_paused, settings)

    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
        async with trio.open_nursery() as nursery:
            await nursery.start(follow, server, recording.add, on_link)
            nursery.start_soon(supervise)
            with trio.move_on_after(seconds):
                await anext(signals)
            nursery.cancel_scope.cancel()


def _refuse_if_paused(settings: Settings) -> None:
    if read_policy(settings.home).pause_at(time.time()):
        raise SetupError("sensing is paused; `ruview-actors policy resume` ends the pause.")


def _amount(recording: _Recording) -> str:
    return f"{recording.frames:,} frames ({recording.size / 1e6:.1f} MB)"
