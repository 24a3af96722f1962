"""Copies lines between a client's pipes and `serve`."""

import os
import select
import signal
import socket
import time
from contextlib import suppress

from ruview_actors.relay.client_state import MAX_LINE_BYTES, ClientState
from ruview_actors.relay.local_port import SILENCE_S

_CHUNK = 65_536
_SURE_BYTES = getattr(select, "PIPE_BUF", 512)  # a writable pipe takes so many without blocking
_CONGESTED_BYTES = 1 << 20
_STALLED_READER_S = 0.8


def relay(connection: socket.socket, client: ClientState, stdin: int, stdout: int) -> bool:
    """True once the client is done, and False if `serve` has gone or frozen. Blocks."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop)
    with connection:
        connection.setblocking(False)
        try:
            return _Pump(connection, client, stdin, stdout).run()
        except _ClientGone:
            return True


def _stop(number: int, frame: object) -> None:
    raise SystemExit(0)


class _ClientGone(Exception):
    pass


class _Pump:
    def __init__(
        self, connection: socket.socket, client: ClientState, stdin: int, stdout: int
    ) -> None:
        self._connection, self._client, self._stdin, self._stdout = (
            connection,
            client,
            stdin,
            stdout,
        )
        self._upward, self._partial = bytearray(), b""
        self._has_ended = False  # the client's input

    def run(self) -> bool:
        client, server = self._client, self._connection.fileno()
        client.unread[:0] = client.resume()
        heard_at = time.monotonic()
        with suppress(OSError):
            self._forward()
            while True:
                readers = [server] * (len(client.unsent) < _CONGESTED_BYTES)
                is_listening = bool(readers)
                if not self._has_ended and len(self._upward) < _CONGESTED_BYTES:
                    readers.append(self._stdin)
                writers = [server] * bool(self._upward) + [self._stdout] * bool(client.unsent)
                readable, writable, _ = select.select(readers, writers, [], SILENCE_S / 5)
                if self._stdout in writable:
                    self._write()
                if self._stdin in readable:
                    self._read()
                if server in writable:
                    self._send()
                if server in readable and not self._receive():
                    break
                if server in readable or not is_listening:
                    heard_at = time.monotonic()
                elif time.monotonic() - heard_at > SILENCE_S:
                    return False
        if self._has_ended and not self._upward:
            while client.unsent and select.select([], [self._stdout], [], _STALLED_READER_S)[1]:
                self._write()
        return self._has_ended and not self._upward

    def _read(self) -> None:
        try:
            data = os.read(self._stdin, _CHUNK)
        except OSError:
            data = b""
        self._has_ended = not data
        self._client.unread += data or b"\n"
        self._forward()

    def _forward(self) -> None:
        unread = self._client.unread
        whole = bytes(unread[: unread.rfind(b"\n") + 1])
        del unread[: len(whole)], unread[MAX_LINE_BYTES + 1 :]  # enough for it to be refused
        self._upward += whole
        try:
            self._send()
        finally:  # afterwards, so that `serve` is at work meanwhile
            for line in whole.split(b"\n")[:-1]:
                self._client.asked(line)

    def _send(self) -> None:
        with suppress(BlockingIOError):
            del self._upward[: self._connection.send(self._upward)]
        if self._has_ended and not self._upward:
            self._connection.shutdown(socket.SHUT_WR)

    def _receive(self) -> bool:
        data = self._connection.recv(_CHUNK)
        *lines, self._partial = (self._partial + data).split(b"\n")
        for line in filter(self._client.answered, lines):
            self._client.unsent += line + b"\n"
        return bool(data)

    def _write(self) -> None:
        unsent = self._client.unsent
        try:
            del unsent[: os.write(self._stdout, unsent[:_SURE_BYTES])]
        except BlockingIOError:
            return
        except OSError:
            raise _ClientGone from None
