"""Logs go to stderr: readable on a terminal, or one JSON object a line."""

import logging
import queue
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from logging.handlers import QueueHandler
from threading import Thread

import msgspec

from ruview_actors.model.errors import Refusal, SetupError
from ruview_actors.model.text import printable
from ruview_actors.model.times import iso_utc
from supervisors import SupervisorFailed

_QUEUED_RECORDS = 1000
_FLUSH_S = 0.3
# The text of any other exception may quote a reading, a frame or a URL.
_SAFE_TO_QUOTE = (Refusal, SetupError, MemoryError)


def describe(error: BaseException) -> str:
    """What went wrong and where, on one line, without the values involved."""
    if isinstance(error, BaseExceptionGroup):
        return "; ".join(map(describe, error.exceptions[:3]))
    if isinstance(error, SupervisorFailed) and error.__cause__:
        summary = str(error).partition(f": {type(error.__cause__).__name__}")[0]
        return f"{summary}: {describe(error.__cause__)}"
    text = type(error).__name__
    if isinstance(error, OSError) and error.strerror:
        text += f" ({error.strerror})"
    elif isinstance(error, _SAFE_TO_QUOTE):
        text += f" ({error})"
    frames = traceback.walk_tb(error.__traceback__)
    places = [f"{frame.f_globals.get('__name__')}:{line}" for frame, line in frames]
    return f"{text} at {' < '.join(places[:-5:-1])}" if places else text


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        message, level = record.getMessage(), record.levelname.lower()
        if record.exc_info and record.exc_info[1]:
            message += f": {describe(record.exc_info[1])}"
        if self._as_json:
            time = iso_utc(int(record.created * 1000))
            fields = {"time": time, "level": level, "logger": record.name, "message": message}
            return msgspec.json.encode(fields).decode()
        return f"{self.formatTime(record, '%H:%M:%S')} {level:<7} {printable(message)}"


class _NeverWaiting(QueueHandler):
    def enqueue(self, record: logging.LogRecord) -> None:
        with suppress(queue.Full):
            super().enqueue(record)


@contextmanager
def logging_to_stderr(level: str, *, as_json: bool) -> Iterator[None]:
    """A thread does the writing, since a stderr that nobody reads would block the loop."""
    records: queue.Queue[logging.LogRecord | None] = queue.Queue(_QUEUED_RECORDS)

    def write() -> None:
        # Not sys.stderr, whose lock a blocked thread would hold through the interpreter's exit.
        with suppress(OSError), open(2, "wb", buffering=0, closefd=False) as stderr:
            while record := records.get():
                with suppress(OSError):  # a full disk may have room for the next line
                    stderr.write(f"{record.msg}\n".encode(errors="backslashreplace"))

    handler = _NeverWaiting(records)
    handler.setFormatter(_Formatter(as_json))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("ruview_actors").setLevel(level.upper())
    writer = Thread(target=write, name="logs", daemon=True)
    writer.start()
    try:
        yield
    finally:
        with suppress(queue.Full):
            records.put_nowait(None)
        writer.join(_FLUSH_S)
