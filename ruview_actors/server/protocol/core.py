"""Dispatches a message to its method, and wraps the outcome as a response."""

import logging
from collections.abc import Sequence
from functools import partial

import msgspec
import trio
from msgspec import UNSET, Raw

from ruview_actors.bridge import Bridge
from ruview_actors.model.errors import Refusal
from ruview_actors.model.text import quoted
from ruview_actors.server.protocol import jsonrpc
from ruview_actors.server.protocol.exchange import (
    Abandoned,
    Deferred,
    Exchange,
    Method,
    Notify,
    Peer,
    Work,
)
from ruview_actors.server.protocol.first_readings import FirstReadings
from ruview_actors.server.protocol.jsonrpc import Params, Request, RequestId, RpcError
from ruview_actors.server.protocol.listings import Listings
from ruview_actors.server.protocol.prompts import Prompts
from ruview_actors.server.protocol.resources import Resources
from ruview_actors.server.protocol.tasks import Tasks
from ruview_actors.server.protocol.tool_calls import ToolCalls
from ruview_actors.server.protocol.versions import SERVER_META
from ruview_actors.server.protocol.watching import Watching, set_log_level
from ruview_actors.tools.catalogue import Catalogue

logger = logging.getLogger(__name__)

_encode = msgspec.json.Encoder().encode
_ID = b'{"jsonrpc":"2.0","id":'
_COMPLETE = b',"result":{"resultType":"complete","_meta":' + _encode(SERVER_META)


class Core:
    def __init__(self, bridge: Bridge, catalogue: Catalogue | None = None) -> None:
        gate, catalogue = bridge.gate, catalogue or bridge.catalogue
        self.sessions = bridge.sessions
        self.first_readings = FirstReadings(bridge)
        self._clock = trio.lowlevel.current_clock().current_time
        listings = Listings(catalogue, bridge.policy)
        tasks = Tasks(bridge.settings.config.limits, bridge.sessions)
        resources = Resources(gate, catalogue)
        prompts = Prompts(gate, catalogue)
        watching = Watching(gate, resources, bridge.sessions, bridge.subscriptions)
        shared: dict[str, Method] = {
            "tools/call": ToolCalls(gate, catalogue, tasks).call,
            "resources/read": resources.read,
            "prompts/get": prompts.get,
            "completion/complete": prompts.complete,
            **listings.methods(),
        }
        self._legacy_methods: dict[str, Method] = shared | {
            "initialize": listings.initialize,
            "ping": lambda request, peer: b"{}",
            "logging/setLevel": set_log_level,
            "resources/subscribe": watching.subscribe,
            "resources/unsubscribe": watching.unsubscribe,
        }
        self._modern_methods: dict[str, Method] = shared | {
            "server/discover": listings.discover,
            "subscriptions/listen": watching.listen,
            "tasks/get": tasks.get,
            "tasks/cancel": tasks.cancel,
            "tasks/update": tasks.update,
        }

    def answer(self, request: Request, peer: Peer) -> bytes | Deferred | None:
        """None if the message wants no answer. Raises RpcError."""
        request_id, name = request.id, request.method
        if peer.session:
            peer.session.touch(self._clock())
        else:
            self.sessions.touch_agent(peer.who)
        if request_id is UNSET:
            if name == "notifications/cancelled":
                _cancel_request(request.params, peer)
            return None
        modern = peer.version.modern
        method = (self._modern_methods if modern else self._legacy_methods).get(name)
        if method is None:
            raise RpcError(
                jsonrpc.METHOD_NOT_FOUND,
                f"There is no method {quoted(name)} in {peer.version.name}",
                http_status=404 if modern else 200,
            )
        try:
            outcome = method(request, peer)
        except Exception as error:
            raise _as_rpc_error(error, name) from None
        if isinstance(outcome, bytes):
            return _response(request_id, outcome, modern)
        return self._defer(outcome, name, request_id, peer)

    def answer_batch(self, members: Sequence[Raw], peer: Peer) -> bytes | Deferred | None:
        if not peer.version.batches:
            message = f"Version {peer.version.name} has no batches; send one message at a time"
            raise jsonrpc.malformed(jsonrpc.INVALID_REQUEST, message)
        answers = [a for member in members if (a := self._answer_member(bytes(member), peer))]
        ready = [answer for answer in answers if isinstance(answer, bytes)]
        waiting = [answer for answer in answers if isinstance(answer, Deferred)]

        async def gather(notify: Notify) -> bytes | None:
            async def collect(deferred: Deferred) -> None:
                if response := await deferred.run(notify):
                    ready.append(response)

            async with trio.open_nursery() as nursery:
                for deferred in waiting:
                    nursery.start_soon(collect, deferred)
            return _batch(ready)

        def cancel() -> None:
            for deferred in waiting:
                deferred.cancel()

        return Deferred(gather, cancel) if waiting else _batch(ready)

    def _answer_member(self, member: bytes, peer: Peer) -> bytes | Deferred | None:
        message = None
        try:
            if isinstance(decoded := jsonrpc.decode(member), list):
                raise RpcError(jsonrpc.INVALID_REQUEST, "A batch cannot hold a batch")
            message = decoded
            if message.method == "initialize":
                raise RpcError(jsonrpc.INVALID_REQUEST, "initialize cannot be part of a batch")
            return self.answer(message, peer)
        except RpcError as error:
            return error.encode(message.id if message else error.request_id)

    def _defer(self, work: Work, name: str, request_id: RequestId, peer: Peer) -> Deferred:
        interest = trio.CancelScope()
        cancellers = peer.session.cancellers if peer.session else {}
        cancel = cancellers[request_id] = partial(interest.cancel)

        async def run(notify: Notify) -> bytes | None:
            exchange = Exchange(request_id, peer, notify, interest, self.sessions.streams)
            try:
                response = _response(request_id, await work(exchange), peer.version.modern)
            except Abandoned:
                return None
            except Exception as error:
                response = _as_rpc_error(error, name).encode(request_id)
            finally:
                if cancellers.get(request_id) is cancel:
                    del cancellers[request_id]
            return None if interest.cancel_called else response

        return Deferred(run, cancel)


def _response(request_id: RequestId, result: bytes, modern: bool) -> bytes:
    if not modern or result.startswith(b'{"resultType"'):
        return b"".join((_ID, _encode(request_id), b',"result":', result, b"}"))
    comma = b"," if len(result) > 2 else b""
    return b"".join((_ID, _encode(request_id), _COMPLETE, comma, result[1:], b"}"))


def _batch(responses: list[bytes]) -> bytes | None:
    return b"[%b]" % b",".join(responses) if responses else None


def _cancel_request(params: Params, peer: Peer) -> None:
    request_id = params.requestId
    if peer.session and type(request_id) in (int, str):
        peer.session.cancellers.get(request_id, lambda: None)()


def _as_rpc_error(error: Exception, method: str) -> RpcError:
    if isinstance(error, RpcError):
        return error
    if isinstance(error, Refusal):
        return RpcError.of(error)
    logger.error("%s failed", method, exc_info=error)
    return RpcError(jsonrpc.INTERNAL_ERROR, "The server failed; its log has the cause")
