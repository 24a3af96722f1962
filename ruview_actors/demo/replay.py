"""`--replay`: a recording of `{"t": seconds, "frame": {...}}` lines, played once at its pace."""

import logging
from collections.abc import AsyncIterator, Generator, Iterator
from contextlib import asynccontextmanager, closing
from itertools import islice
from pathlib import Path

import msgspec
import trio
from msgspec import Raw, Struct

from ruview_actors.demo.loopback import Send, open_loopback
from ruview_actors.model.errors import SetupError
from ruview_actors.sensing.wire.frames import MAX_MESSAGE_BYTES
from ruview_actors.settings.config import check_version
from ruview_actors.settings.resolved import Settings

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
_LINES_AT_ONCE = 32


class _Line(Struct):
    t: float | None = None
    frame: Raw = Raw()
    version: int | None = None  # may stand alone on the first line


_lines = msgspec.json.Decoder(_Line)


@asynccontextmanager
async def open_replay(path: Path, settings: Settings) -> AsyncIterator[Settings]:
    """Serve the recording while the block runs. Raises SetupError for a bad file."""
    if not await trio.to_thread.run_sync(lambda: sum(1 for _ in _read(path))):
        raise SetupError(f"{path} holds no frames")
    played = 0  # a reconnect carries on from here

    async def play(send: Send) -> None:
        nonlocal played
        due_at, previous = trio.current_time(), None
        with closing(_read(path)) as recording:
            rest = islice(recording, played, None)
            while lines := await trio.to_thread.run_sync(_next_lines, rest):
                for t, frame in lines:
                    # A step back in time is the recording machine's clock being set.
                    due_at += 0 if previous is None else max(0, t - previous)
                    previous = t
                    await trio.sleep_until(due_at)
                    await send(frame)
                    played += 1
        logger.info("the recording has ended, so answers will turn stale")

    async with open_loopback(play, settings) as replaying:
        yield replaying


def _next_lines(recording: Iterator[tuple[float, str]]) -> list[tuple[float, str]]:
    return list(islice(recording, _LINES_AT_ONCE))


def _read(path: Path) -> Generator[tuple[float, str], None, None]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            texts = iter(lambda: file.readline(MAX_MESSAGE_BYTES + 1), "")
            for number, text in enumerate(texts, 1):
                try:
                    if entry := _parse(text):
                        yield entry
                except ValueError as error:
                    raise SetupError(f"{path}, line {number}: {error}") from None
    except UnicodeDecodeError:
        raise SetupError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from None


def _parse(text: str) -> tuple[float, str] | None:
    if len(text) > MAX_MESSAGE_BYTES:
        raise ValueError("the line is over the limit of 1 MiB")
    if not text.strip():
        return None
    expected = 'expected {"t": seconds, "frame": {...}}'
    try:
        line = _lines.decode(text.strip())
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"{expected} ({error})") from None
    check_version({"version": line.version}, FORMAT_VERSION)
    frame = bytes(line.frame).decode()
    if line.version is not None and not frame:
        return None
    if line.t is None or not frame.startswith("{"):
        raise ValueError(expected)
    return line.t, frame
