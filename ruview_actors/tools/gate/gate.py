"""Runs an operation: rate limit, validation, policy, audit, handler, redaction, size limit."""

import math
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from time import perf_counter
from typing import Any, Protocol

import attrs
import trio

from ruview_actors.access.authority import Authority, Denial
from ruview_actors.access.redaction import encode_redacted
from ruview_actors.access.rules import Identity
from ruview_actors.household.actor import Household
from ruview_actors.model.errors import Code, Refusal
from ruview_actors.model.readings import Node
from ruview_actors.model.structuring import Invalid
from ruview_actors.sensing.cache import Cache
from ruview_actors.sessions.session import Session
from ruview_actors.settings.resolved import Settings
from ruview_actors.tools.gate.arguments import read_arguments
from ruview_actors.tools.gate.call import Call
from ruview_actors.tools.gate.declarations import Handler, Operation, Panel, Waiting
from ruview_actors.tools.gate.naming import Question, resolved
from ruview_actors.tools.gate.results import MAX_RESULT_BYTES, Fleet, fitting
from ruview_actors.tools.gate.usage import RateLimit, Usage
from supervisors import CallError

PROGRESS_INTERVAL_S = 5
_RATE_LIMITED = Denial("rate limit", "")


@attrs.frozen
class LongPoll:
    """A call that has nothing to say yet."""

    seconds: float  # how long the caller asked to wait
    finish: "_Finish"


class _Finish(Protocol):
    def __call__(
        self, seconds: float, on_progress: Callable[[int], None] | None = None
    ) -> Awaitable[bytes]:
        """Waits up to `seconds`. It can be repeated, and passes the gate each time.

        `on_progress` is told now and then how many seconds have gone by.
        """


Pending = Callable[[], Awaitable[bytes | LongPoll]]


async def result_of(pending: Pending) -> bytes:
    """For a caller that simply waits, through any long poll. Raises Refusal."""
    result = await pending()
    return await result.finish(result.seconds) if isinstance(result, LongPoll) else result


class Gate:
    def __init__(
        self,
        settings: Settings,
        cache: Cache,
        household: Household,
        authority: Authority,
        parts: Iterable[object],
    ) -> None:
        """`parts` are what handlers may ask for by type."""
        self.settings, self.authority = settings, authority
        self._cache, self._household = cache, household
        self._parts = {type(part): part for part in parts}
        self.usage = Usage()
        self._rate_limit = RateLimit(settings.config.limits.rate)
        self._clock = trio.lowlevel.current_clock().current_time

    def question(self, operation: Operation, raw_arguments: object) -> Question:
        try:
            arguments: Any = read_arguments(raw_arguments, operation.arguments)
        except Invalid as error:
            return Question(operation, None, None, f"Bad arguments: {error}")
        return Question(operation, arguments, getattr(arguments, "node_id", None))

    def run(
        self, operation: Operation, who: Identity, session: Session | None, raw_arguments: object
    ) -> bytes | Pending:
        return self.answer(self.question(operation, raw_arguments), who, session)

    def answer(self, question: Question, who: Identity, session: Session | None) -> bytes | Pending:
        """The result as JSON or, if the handler must wait, what to await. Raises Refusal."""
        began, operation = perf_counter(), question.operation
        try:
            call = self.receive(question, who, session)
            arguments = call.arguments
            if operation.is_async:
                return partial(self._run_async, call, arguments, began)
            handler = self._handler_of(operation) if operation.parts else operation.handler
            if not operation.per_node:
                self._admit(call)
                result = handler(call, arguments)
            elif call.node_id is not None:
                result = handler(call, call.admitted_node(call.node_id), arguments)
            else:
                result = _answer_for_each(call, handler, arguments)
            encoded = _encode(result, operation)
        except Refusal as refusal:
            self.usage.observe(operation.name, refusal.code, began)
            raise
        self.usage.observe(operation.name, "ok", began)
        return encoded

    def read(self, question: Question, who: Identity, session: Session | None) -> bytes:
        """As `answer`, for a resource or a prompt."""
        if not isinstance(encoded := self.answer(question, who, session), bytes):
            raise TypeError(f"{question.operation.name} is no tool, so its handler cannot wait")
        return encoded

    def _handler_of(self, operation: Operation) -> Handler:
        """With the parts that it asks for."""
        parts = {name: self._parts[kind] for name, kind in operation.parts.items()}
        return partial(operation.handler, **parts)

    def granted_node_ids(self, operation: Operation, who: Identity) -> list[str]:
        """The nodes of which `who` could ask, for completion."""
        call = self.receive(Question(operation, None, None), who, None)
        call.record(None, call.denial(None), granted="granted: completion")
        return [node.node_id for node in call.nodes()]

    def receive(self, question: Question, who: Identity, session: Session | None) -> Call:
        """Count the call against the rate limit, and refuse bad arguments."""
        now, spelled = self._clock(), question.node_id
        if spelled is not None and spelled not in self._cache.nodes:
            visible = self.authority.visible(who.agent)
            question = resolved(question, spelled, self.settings.layout, visible)
        call = Call(
            self.settings,
            self._cache,
            self._household,
            self.authority,
            question.operation,
            who,
            session,
            now,
            question.node_id,
            question.arguments,
            question.within,
        )
        if delay := self._rate_limit.delay(who.agent, now):
            call.record(None, _RATE_LIMITED)
            wait_ms = math.ceil(delay * 1000)
            limit = self._rate_limit.calls_per_s
            message = f"Over the limit of {limit:g} calls a second. Retry in {wait_ms} ms."
            raise Refusal(Code.LIMIT_EXCEEDED, message, retry_after_ms=wait_ms)
        if question.problem:
            raise Refusal(Code.INVALID_PARAMS, question.problem)
        return call

    def _admit(self, call: Call) -> None:
        if call.operation.scopes:
            call.enforce(call.node_id, call.denial(call.node_id))
        elif not isinstance(call.operation, Panel):
            denial = call.denial(None)
            # The policy tools still say why everything is denied.
            call.enforce(None, None if denial and denial.temporary else denial)

    async def _run_async(self, call: Call, arguments: Any, began: float) -> bytes | LongPoll:
        try:
            result = await self._handle(call, arguments)
        except Refusal as refusal:
            self.usage.observe(call.operation.name, refusal.code, began)
            raise
        self.usage.observe(call.operation.name, "ok", began)
        if isinstance(result, Waiting):
            return LongPoll(result.seconds, partial(self._finish, call, result))
        return _encode(result, call.operation)

    async def _finish(
        self,
        call: Call,
        result: Any,
        seconds: float,
        on_progress: Callable[[int], None] | None = None,
    ) -> bytes:
        began, waited = trio.current_time(), PROGRESS_INTERVAL_S
        deadline = began + seconds
        while True:
            # Progress has no task of its own, whose ending would hold up the answer.
            wake_at = min(deadline, began + waited) if on_progress else deadline
            with trio.move_on_at(wake_at) as rest:
                await result.until()
            if on_progress and rest.cancelled_caught and wake_at < deadline:
                on_progress(waited)
                waited += PROGRESS_INTERVAL_S
                continue
            result = await self._handle(call, result.arguments)
            if not isinstance(result, Waiting):
                return _encode(result, call.operation)
            if trio.current_time() >= deadline:
                return _encode(result.result, call.operation)

    async def _handle(self, call: Call, arguments: Any) -> Any:
        call.now = self._clock()
        self._admit(call)
        try:
            result = await self._handler_of(call.operation)(call, arguments)
        except CallError as error:
            message = f"The part that answers this is restarting or busy ({error}). Try again."
            raise Refusal(Code.STORAGE_UNAVAILABLE, message, retry_after_ms=1000) from None
        # A pause or a revocation may have come while the handler waited.
        if call.operation.scopes and (denial := call.denial(call.node_id)):
            call.enforce(call.node_id, denial)
        return result


def _answer_for_each(call: Call, handler: Handler, arguments: Any) -> object:
    if denial := call.denial(None):
        call.enforce(None, denial)
    nodes = call.targets()

    def answer(node: Node) -> object:
        call.record(node.node_id, None)
        return handler(call, node, arguments)

    room = call.within.ids
    if len(nodes) == 1 and room is None:
        return answer(nodes[0])
    answers = fitting(map(answer, nodes))
    return Fleet(answers, len(nodes) - len(answers), len(nodes) < len(room or call.cache.nodes))


def _encode(result: object, operation: Operation) -> bytes:
    encoded = encode_redacted(result)
    if len(encoded) > MAX_RESULT_BYTES and not isinstance(operation, Panel):
        message = "The result would be over 40 KB. Ask for less, such as one node."
        raise Refusal(Code.LIMIT_EXCEEDED, message)
    return encoded
