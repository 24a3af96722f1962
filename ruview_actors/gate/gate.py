"""Runs an operation: rate limit, validation, policy, audit, handler, redaction, size limit."""

import math
from collections.abc import Awaitable, Callable
from functools import partial
from time import perf_counter
from typing import Any

import attrs
import trio

from ruview_actors.cache.readings import Node
from ruview_actors.errors import Code, Refusal
from ruview_actors.gate.call import Call
from ruview_actors.gate.declarations import Operation, Reach, Waiting
from ruview_actors.gate.rate_limit import RateLimit
from ruview_actors.gate.results import MAX_RESULT_BYTES, Fleet, fitting
from ruview_actors.gate.services import Services
from ruview_actors.policy.authority import Denial
from ruview_actors.policy.redaction import encode_redacted
from ruview_actors.policy.rules import Identity
from ruview_actors.sessions.session import Session
from ruview_actors.structuring import Invalid, structure
from supervisors import CallError

_RATE_LIMITED = Denial("rate limit", "")


@attrs.frozen
class LongPoll:
    """A call that has nothing to say yet."""

    seconds: float  # how long the caller asked to wait
    # Waits up to this many seconds. It can be repeated, and passes the gate each time.
    finish: Callable[[float], Awaitable[bytes]]


Pending = Callable[[], Awaitable[bytes | LongPoll]]


class Gate:
    def __init__(self, services: Services) -> None:
        self.services = services
        self._rate_limit = RateLimit(services.settings.config.limits.rate)
        self._node_id = services.settings.layout.node_id

    def run(
        self, operation: Operation, who: Identity, session: Session | None, raw_arguments: object
    ) -> bytes | Pending:
        """The result as JSON or, if the handler must wait, what to await. Raises Refusal."""
        began = perf_counter()
        try:
            call, arguments = self.prepare(operation, who, session, raw_arguments)
            if operation.is_async:
                return partial(self._run_async, call, arguments, began)
            encoded = self._run_now(call, arguments)
        except Refusal as refusal:
            self.services.usage.observe(operation.name, refusal.code, began)
            raise
        self.services.usage.observe(operation.name, "ok", began)
        return encoded

    def _run_now(self, call: Call, arguments: Any) -> bytes:
        operation = call.operation
        if not operation.per_node:
            self._admit(call)
            return _encode(operation.handler(call, arguments))
        nodes = self._admit_nodes(call)
        if len(nodes) == 1:
            return _encode(operation.handler(call, nodes[0], arguments))
        answers = fitting(operation.handler(call, node, arguments) for node in nodes)
        return _encode(Fleet(answers, omitted=len(nodes) - len(answers)))

    def read(
        self, operation: Operation, who: Identity, session: Session | None, raw_arguments: object
    ) -> bytes:
        """As `run`, for a resource or a prompt."""
        if not isinstance(encoded := self.run(operation, who, session, raw_arguments), bytes):
            raise TypeError(f"{operation.name} is no tool, so its handler cannot wait")
        return encoded

    def granted_node_ids(self, operation: Operation, who: Identity) -> list[str]:
        """The nodes of which `who` could ask, for completion."""
        call = self._count(operation, who, None)
        denial = call.denial(None)
        call.record(None, denial, granted="granted: completion")
        return [node.node_id for node in call.nodes()]

    def prepare(
        self, operation: Operation, who: Identity, session: Session | None, raw_arguments: object
    ) -> tuple[Call, Any]:
        """Count the call against the rate limit and check its arguments."""
        call = self._count(operation, who, session)
        try:
            arguments: Any = structure(raw_arguments, operation.arguments)
        except Invalid as error:
            raise Refusal(Code.INVALID_PARAMS, f"Bad arguments: {error}") from None
        if (spelled := getattr(arguments, "node_id", None)) is not None:
            call.node_id = self._node_id(spelled)
        return call, arguments

    def _count(self, operation: Operation, who: Identity, session: Session | None) -> Call:
        now = trio.current_time()
        call = Call(self.services, operation, who, session, now, None)
        if delay := self._rate_limit.delay(who.agent, now):
            call.record(None, _RATE_LIMITED)
            wait_ms = math.ceil(delay * 1000)
            limit = self._rate_limit.calls_per_s
            message = f"Over the limit of {limit:g} calls a second. Retry in {wait_ms} ms."
            raise Refusal(Code.LIMIT_EXCEEDED, message, retry_after_ms=wait_ms)
        return call

    def _admit_nodes(self, call: Call) -> list[Node]:
        """Decide on and audit each node that a per-node operation will speak of."""
        if (node_id := call.node_id) is not None:
            node = self.services.cache.nodes.get(node_id)
            # An unknown node has no server, and its refusal must look like a hidden node's.
            call.enforce(
                node_id,
                call.denial(node_id)
                if node
                else self.services.authority.deny(call.who, call.operation.needs, node_id),
            )
            return [node or call.node()]
        if denial := call.denial(None):
            call.enforce(None, denial)
        nodes = call.targets()
        for node in nodes:
            call.record(node.node_id, None)
        return nodes

    def _admit(self, call: Call) -> None:
        node_id = None if call.operation.reach is Reach.CALLER else call.node_id
        denial = call.denial(node_id)
        # The policy tools still say why everything is denied.
        if denial and denial.temporary and call.operation.reach is Reach.CALLER:
            denial = None
        call.enforce(node_id, denial)

    async def _run_async(self, call: Call, arguments: Any, began: float) -> bytes | LongPoll:
        try:
            result = await self._handle(call, arguments)
        except Refusal as refusal:
            self.services.usage.observe(call.operation.name, refusal.code, began)
            raise
        self.services.usage.observe(call.operation.name, "ok", began)
        if isinstance(result, Waiting):
            return LongPoll(result.seconds, partial(self._finish, call, result))
        return _encode(result)

    async def _finish(self, call: Call, result: Any, seconds: float) -> bytes:
        deadline = trio.current_time() + seconds
        while True:
            with trio.move_on_at(deadline):
                await result.until()
            result = await self._handle(call, result.arguments)
            if not isinstance(result, Waiting):
                return _encode(result)
            if trio.current_time() >= deadline:
                return _encode(result.result)

    async def _handle(self, call: Call, arguments: Any) -> Any:
        call.now = trio.current_time()
        self._admit(call)
        try:
            return await call.operation.handler(call, arguments)
        except CallError as error:
            message = f"The part that answers this is restarting or busy ({error}). Try again."
            raise Refusal(Code.STORAGE_UNAVAILABLE, message, retry_after_ms=1000) from None


def _encode(result: object) -> bytes:
    encoded = encode_redacted(result)
    if len(encoded) > MAX_RESULT_BYTES:
        message = "The result would be over 40 KB. Ask for less, such as one node."
        raise Refusal(Code.LIMIT_EXCEEDED, message)
    return encoded
