"""One connection to an MQTT broker: paho, driven from Trio with no thread of its own."""

import secrets
import ssl
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any

import trio
from msgspec import Struct

from ruview_actors.network.failures import LinkError, explain
from ruview_actors.settings.endpoints import Broker

if TYPE_CHECKING:
    from paho.mqtt.client import Client, MQTTMessage

CONNECT_S = 3.0
KEEPALIVE_S = 3
LOGIN_REFUSED = 401  # the `status` of that LinkError
_TICK_S = 0.5
_MESSAGES_AT_ONCE = 32


class Message(Struct, frozen=True, gc=False):
    topic: str
    payload: bytes
    retained: bool


class Connection:
    def __init__(self, client: "Client") -> None:
        self._client = client
        self._inbox: list[Message] = []
        self._answers: list[Any] | None = None  # reason codes of the last acknowledgement
        self._chores_at = 0.0
        self._failure: str | None = None
        client.on_message = self._on_message
        client.on_connect = lambda _, __, ___, code, ____: self._answer([code])
        client.on_publish = lambda _, __, ___, code, ____: self._answer([code])
        client.on_subscribe = lambda _, __, ___, codes, ____: self._answer(codes)

    async def receive(self, deadline: float) -> list[Message]:
        """What arrives by `deadline`; perhaps nothing, and sooner. Raises LinkError."""
        if not self._inbox:
            await self._turn(deadline)
        messages, self._inbox = self._inbox, []
        return messages

    async def log_in(self, filters: Sequence[str]) -> None:
        if (code := (await self._acknowledged())[0]).is_failure:
            if code.value not in (134, 135):
                raise LinkError("the broker refused the connection")
            message = "the broker refused the login; write its address as mqtt://user:password@host"
            raise LinkError(message, LOGIN_REFUSED)
        if filters:
            self._call(lambda: self._client.subscribe([(each, 1) for each in filters])[0])
            if all(code.is_failure for code in await self._acknowledged()):
                raise LinkError("the broker refused every subscription; check its access list")

    async def publish(self, topic: str, payload: bytes) -> None:
        """At QoS 1. Returns once the broker has it. Raises LinkError."""
        self._call(lambda: self._client.publish(topic, payload, 1).rc)
        await self._acknowledged()

    async def _acknowledged(self) -> list[Any]:
        self._answers, deadline = None, trio.current_time() + CONNECT_S
        while self._answers is None:
            if trio.current_time() >= deadline:
                raise LinkError("no answer in time")
            await self._turn(deadline)
        return self._answers

    async def _turn(self, deadline: float) -> None:
        client = self._client
        if self._failure or (socket := client.socket()) is None:
            # Paho reports a missed keep-alive by closing the socket.
            raise LinkError(self._failure or "the broker stopped answering")
        # TLS may hold decrypted messages that the socket no longer shows.
        if isinstance(socket, ssl.SSLSocket) and socket.pending():
            await trio.lowlevel.checkpoint()
        else:
            with trio.move_on_at(min(deadline, self._chores_at)):
                await trio.lowlevel.wait_readable(socket.fileno())
        for _ in range(_MESSAGES_AT_ONCE):
            received = len(self._inbox)
            if not self._call(client.loop_read) or len(self._inbox) == received:
                break
        # We write little, so what does not fit can wait a turn.
        if client.want_write():
            self._call(client.loop_write)
        if (now := trio.current_time()) >= self._chores_at:
            self._chores_at = now + _TICK_S
            client.loop_misc()

    def _call(self, step: Callable[[], int]) -> bool:
        """Whether it worked. The next turn raises a failure, so what came before it is not lost."""
        try:
            if step() and self._failure is None:
                self._failure = "the broker closed the connection"
        except Exception:  # paho lets assorted errors out of its packet parser
            self._failure = "the peer does not speak MQTT"
        return self._failure is None

    def _answer(self, codes: list[Any]) -> None:
        self._answers = codes

    def _on_message(self, _: object, __: object, message: "MQTTMessage") -> None:
        with suppress(UnicodeDecodeError):
            self._inbox.append(Message(message.topic, bytes(message.payload), bool(message.retain)))


@asynccontextmanager
async def open_mqtt(broker: Broker, filters: Sequence[str]) -> AsyncIterator[Connection]:
    """Connect, log in and subscribe. Raises LinkError."""
    clients: list[Client] = []
    left = threading.Event()

    def close() -> None:
        for client in clients:
            if (socket := client.socket()) is not None:
                client.disconnect()
                socket.close()

    def connect() -> None:
        clients.append(_connect(broker))
        if left.is_set():
            close()

    try:
        # The import, DNS, TCP and TLS all block.
        await trio.to_thread.run_sync(connect, abandon_on_cancel=True)
        connection = Connection(clients[0])
        await connection.log_in(filters)
        yield connection
    finally:
        left.set()
        close()


class _TlsSocket(ssl.SSLSocket):
    """Paho drops its socket unclosed when the handshake fails."""

    def do_handshake(self, block: bool = False) -> None:
        try:
            super().do_handshake(block)
        except OSError:
            self.close()
            raise


def _connect(broker: Broker) -> "Client":
    from paho.mqtt.client import Client
    from paho.mqtt.enums import CallbackAPIVersion

    # Without the last option, paho would reconnect from inside a read, blocking the loop.
    client = Client(
        CallbackAPIVersion.VERSION2, f"ruview-{secrets.token_hex(8)}", reconnect_on_failure=False
    )
    client.connect_timeout = CONNECT_S
    if broker.username:
        client.username_pw_set(broker.username, broker.password)
    try:
        if broker.tls:
            context = ssl.create_default_context(cafile=broker.ca_file)
            context.sslsocket_class = _TlsSocket
            client.tls_set_context(context)
    except OSError:
        raise LinkError("ca_file cannot be read as PEM certificates") from None
    try:
        client.connect(broker.host, broker.port, KEEPALIVE_S)
    except (OSError, ValueError) as error:
        raise explain(error) from None
    return client
