"""What `wait` and `run` wait for. A condition is met, not met, or unknown."""

import math
from collections.abc import Callable, Sequence

import attrs
import trio

from ruview_actors.cli.remote.connection import ANSWER_S, Answer, Lost, Refused, Remote
from ruview_actors.cli.remote.survey import Survey
from ruview_actors.model.errors import Code, SetupError
from ruview_actors.model.nodes import NodeId
from ruview_actors.model.text import printable

RETRY_S = 0.2
_LONG_POLL_S = 25.0
_PASSING = (
    Code.SENSING_SERVER_UNAVAILABLE,
    Code.RECONNECTING,
    Code.UNKNOWN_NODE,  # it may not have reported yet
    Code.LIMIT_EXCEEDED,
)


class Denied(SetupError):
    """The policy refuses for now, as it does in a pause."""


@attrs.frozen
class Verdict:
    met: bool | None  # None: unknown
    why: str


@attrs.frozen
class Condition:
    state: str  # present, absent or a primitive
    nodes: Sequence[str] = ()  # none: those of the room, or else all
    room: str | None = None
    demo: bool = False  # the user asked for made-up people

    @property
    def is_presence(self) -> bool:
        """The bridge then does the waiting. A primitive has to be asked for again and again."""
        return self.state in ("present", "absent")

    async def check(
        self, survey: Survey, *, for_s: float = 0, wait_s: float = 0, ends: bool = False
    ) -> Verdict:
        """The options are `home.wait`'s, and only for presence. Raises SetupError."""
        try:
            if self.is_presence:
                answer = await self._wait(survey.remote, wait_s, for_s=for_s, ends=ends)
                return self._judge(answer, for_s)
            nodes = self.nodes or await self._list(survey.remote)
            answers = await survey.ask("primitives.get", nodes, {"primitive": self.state})
        except Lost as lost:
            return Verdict(None, str(lost))
        except Refused as refusal:
            return _unknown(refusal)
        found = [*map(self._read, answers)] or [Verdict(None, "no node has reported")]
        for met in (True, None):
            if first := next((each for each in found if each.met is met), None):
                return first
        return found[0] if len(found) == 1 else Verdict(False, self._said(False, nodes))

    @property
    def _awaited(self) -> str:
        return "empty" if self.state == "absent" else "occupied"

    async def _wait(self, remote: Remote, wait_s: float, **options: object) -> Answer:
        place = {"node_ids": list(self.nodes)} if self.nodes else {"room": self.room}
        arguments = {"state": self._awaited, "wait_s": wait_s, **place, **options}
        return await remote.call("home.wait", arguments, within_s=wait_s + ANSWER_S)

    def _judge(self, answer: Answer, for_s: float) -> Verdict:
        why = printable(answer["why"])
        if answer["simulated"] and not self.demo:
            return Verdict(None, "the home is simulated; to try this on the demo, add --demo")
        if answer["state"] != self._awaited:
            return Verdict(None if answer["state"] == "unknown" else False, why)
        if for_s and not answer["met"]:
            return Verdict(False, f"{why}, but not for long enough")
        return Verdict(True, why)

    async def _list(self, remote: Remote) -> list[str]:
        """The nodes at which to ask for a primitive."""
        if self.room is not None:
            return list((await self._wait(remote, 0))["room"]["node_ids"])
        listing = await remote.call("node.list")
        if listing["omitted"]:
            raise SetupError("there are too many nodes to list; name some with --node")
        return [node["node_id"] for node in listing["nodes"] if not _is_simulator(node)]

    def _read(self, answer: Answer | Refused) -> Verdict:
        if isinstance(answer, Refused):
            return _unknown(answer)
        if "nodes" in answer:  # a bridge reads a node called "null" as no node at all
            raise SetupError("--node does not name a node")
        name = printable(f"node {answer['node_id']}")
        if _is_simulator(answer):
            return Verdict(None, f"{name} is RuView's simulator, which senses nobody real")
        if answer["simulated"] and not self.demo:
            return Verdict(None, f"{name} is simulated; to try this on the demo, add --demo")
        if not answer["ok"]:
            reason = answer.get("explanation") or answer["reason"].replace("_", " ")
            return Verdict(None, f"{name} has no answer ({printable(reason)})")
        return Verdict(answer["active"], self._said(answer["active"], [answer["node_id"]]))

    def _said(self, active: bool, nodes: Sequence[str]) -> str:
        where = printable(f"node{'s' * (len(nodes) > 1)} {', '.join(nodes)}")
        return f"{self.state} is {'active' if active else 'not active'} at {where}"


def _is_simulator(answer: Answer) -> bool:
    return NodeId.parse(answer["node_id"]).is_simulator


def _unknown(refusal: Refused) -> Verdict:
    if refusal.code not in _PASSING:
        raise (Denied if refusal.code == Code.POLICY_DENIED else SetupError)(refusal.message)
    return Verdict(None, refusal.message)


async def wait_until(
    condition: Condition,
    remote: Remote,
    *,
    timeout_s: float,
    lasting_s: float,
    on_verdict: Callable[[Verdict], None],
) -> Verdict:
    """Returns once the condition has held for `lasting_s`, or with how it stood at the timeout."""
    survey = Survey(remote)
    deadline, since, wait_s = trio.current_time() + timeout_s, math.inf, 0.0
    for_s, held_s = (lasting_s, 0.0) if condition.is_presence else (0.0, lasting_s)
    while True:
        asked_at = trio.current_time()
        on_verdict(verdict := await condition.check(survey, for_s=for_s, wait_s=wait_s))
        since = min(since, asked_at) if verdict.met else math.inf
        if asked_at - since >= held_s:
            return verdict
        if trio.current_time() >= deadline:
            short = Verdict(False, f"{verdict.why}, but not for long enough")
            return short if verdict.met else verdict
        await trio.sleep_until(asked_at + RETRY_S)
        wait_s = min(max(0, deadline - trio.current_time()), _LONG_POLL_S)
