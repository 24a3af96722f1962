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

_lasting = trio.lowlevel.RunVar[dict[tuple[object, ...], "MqttConnection"]]("lasting connections")


class MqttMessage(Struct, frozen=True, gc=False):
    topic: str
    payload: bytes
    retained: bool


class MqttConnection:
    """One task must `receive`, which also keeps it alive. Any task may send."""

    def __init__(self, client: "Client") -> None:
        self._client = client
        self._inbox: list[MqttMessage] = []
        self._answers: list[Any] | None = None  # reason codes of the last acknowledgement
        self._unconfirmed: dict[int, trio.Event] = {}
        self._chores_at = 0.0
        self._failure: str | None = None
        client.on_message = self._on_message
        client.on_connect = lambda _, __, ___, code, ____: self._answer([code])
        client.on_publish = lambda _, __, number, ___, ____: self._confirm(number)
        # A write that fails makes paho close the socket, which another task may be waiting on.
        client.on_socket_close = lambda _, __, sock: trio.lowlevel.notify_closing(sock.fileno())
        client.on_subscribe = lambda _, __, ___, codes, ____: self._answer(codes)

    async def receive(self, deadline: float) -> list[MqttMessage]:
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

    def send(self, topic: str, payload: bytes, *, retained: bool) -> None:
        """At QoS 0, so that it holds up no `publish`. `receive` raises its failure."""
        self._call(lambda: self._client.publish(topic, payload, 0, retained).rc)

    async def publish(self, topic: str, payload: bytes, *, alone: bool = True) -> None:
        """At QoS 1. Returns once the broker has it. `alone`: no task receives. Raises LinkError."""
        number, deadline = (
            self._client.publish(topic, payload, 1).mid,
            trio.current_time() + CONNECT_S,
        )
        confirmed = self._unconfirmed[number] = trio.Event()
        try:
            with trio.move_on_at(deadline):
                while alone and not confirmed.is_set():
                    await self._turn(deadline)
                await confirmed.wait()
        finally:
            del self._unconfirmed[number]
        if not confirmed.is_set():
            raise LinkError("no answer in time")

    def _confirm(self, number: int) -> None:
        if number in self._unconfirmed:
            self._unconfirmed[number].set()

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
            wait = (
                trio.lowlevel.wait_writable if client.want_write() else trio.lowlevel.wait_readable
            )
            with (
                trio.move_on_at(min(deadline, self._chores_at)),
                suppress(trio.ClosedResourceError),
            ):
                await wait(socket.fileno())
        for _ in range(_MESSAGES_AT_ONCE):
            received = len(self._inbox)
            if not self._call(client.loop_read) or len(self._inbox) == received:
                break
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
            self._inbox.append(
                MqttMessage(message.topic, bytes(message.payload), bool(message.retain))
            )


async def publish(broker: Broker, topic: str, payload: bytes) -> None:
    """Returns once the broker has it: by its lasting connection if that works, or else by a new
    one. Raises LinkError.
    """
    if lasting := _lasting.get({}).get(_login(broker)):
        with suppress(LinkError):
            return await lasting.publish(topic, payload, alone=False)
    async with open_mqtt(broker, ()) as connection:
        await connection.publish(topic, payload)


@asynccontextmanager
async def open_lasting(
    broker: Broker, filters: Sequence[str], will: MqttMessage
) -> AsyncIterator[MqttConnection]:
    """A connection that `publish` shares. The broker sends `will` however it ends."""
    async with open_mqtt(broker, filters, will) as connection:
        _lasting.set({**_lasting.get({}), _login(broker): connection})
        try:
            yield connection
        finally:
            _lasting.set(
                {key: each for key, each in _lasting.get().items() if each is not connection}
            )


def _login(broker: Broker) -> tuple[object, ...]:
    return broker.host, broker.port, broker.tls, broker.username, broker.password


@asynccontextmanager
async def open_mqtt(
    broker: Broker, filters: Sequence[str], will: MqttMessage | None = None
) -> AsyncIterator[MqttConnection]:
    """Connect, log in and subscribe. Raises LinkError."""
    clients: list[Client] = []
    left = threading.Event()

    def close() -> None:
        for client in clients:
            client.on_socket_close = None
            if (socket := client.socket()) is not None:
                if will is None:  # a goodbye would cancel it
                    client.disconnect()
                socket.close()

    def connect() -> None:
        clients.append(_connect(broker, will))
        if left.is_set():
            close()

    try:
        # The import, DNS, TCP and TLS all block.
        await trio.to_thread.run_sync(connect, abandon_on_cancel=True)
        connection = MqttConnection(clients[0])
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


def _connect(broker: Broker, will: MqttMessage | None) -> "Client":
    from paho.mqtt.client import Client
    from paho.mqtt.enums import CallbackAPIVersion

    # Without the last option, paho would reconnect from inside a read, blocking the loop.
    client = Client(
        CallbackAPIVersion.VERSION2, f"ruview-{secrets.token_hex(8)}", reconnect_on_failure=False
    )
    client.connect_timeout = CONNECT_S
    if will:
        client.will_set(will.topic, will.payload, 1, will.retained)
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
