"""What `wait` waits for. A condition is met, not met, or unknown."""

import math
from collections.abc import Callable, Sequence

import attrs
import trio

from ruview_actors.cli.remote.connection import Answer, Lost, Refused, Remote
from ruview_actors.cli.remote.survey import Survey
from ruview_actors.model.errors import Code, SetupError
from ruview_actors.model.nodes import NodeId
from ruview_actors.model.text import printable

POLL_S = 0.2
_PASSING = (
    Code.SENSING_SERVER_UNAVAILABLE,
    Code.RECONNECTING,
    Code.UNKNOWN_NODE,  # it may not have reported yet
    Code.LIMIT_EXCEEDED,
)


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

    async def check(self, survey: Survey) -> Verdict:
        """Raises SetupError."""
        try:
            if self.state in ("present", "absent") and not self.nodes:
                return await self._ask_home(survey.remote)
            nodes = self.nodes or await self._list(survey.remote)
            found = await self._ask(survey, nodes) or [Verdict(None, "no node has reported")]
        except Lost as lost:
            return Verdict(None, str(lost))
        except Refused as refusal:
            return _unknown(refusal)
        # Of several nodes, `absent` needs every one's word, and anything else one's.
        wanted = self.state != "absent"
        for holds, met in ((True, wanted), (None, None)):
            if first := next((each for each in found if each.met is holds), None):
                return Verdict(met, first.why)
        return Verdict(not wanted, found[0].why if len(found) == 1 else self._said(False, nodes))

    async def _ask_home(self, remote: Remote) -> Verdict:
        answer = await self._look(remote)
        if answer["simulated"] and not self.demo:
            return Verdict(None, "the home is simulated; to try this on the demo, add --demo")
        return Verdict(
            None if answer["state"] == "unknown" else answer["met"], printable(answer["why"])
        )

    async def _look(self, remote: Remote) -> Answer:
        state = "empty" if self.state == "absent" else "occupied"
        return await remote.call("home.wait", {"state": state, "room": self.room, "wait_s": 0})

    async def _list(self, remote: Remote) -> list[str]:
        """The nodes at which to ask for a primitive."""
        if self.room is not None:
            return list((await self._look(remote))["room"]["node_ids"])
        listing = await remote.call("node.list")
        if listing["omitted"]:
            raise SetupError("there are too many nodes to list; name some with --node")
        return [node["node_id"] for node in listing["nodes"] if not _is_simulator(node)]

    async def _ask(self, survey: Survey, nodes: Sequence[str]) -> list[Verdict]:
        """For each node, whether it senses someone or the primitive is active there."""
        if self.state in ("present", "absent"):
            answers, key = await survey.ask("presence.now", nodes), "present"
        else:
            arguments = {"primitive": self.state}
            answers, key = await survey.ask("primitives.get", nodes, arguments), "active"
        return [self._read(answer, key) for answer in answers]

    def _read(self, answer: Answer | Refused, key: str) -> Verdict:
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
        return Verdict(answer[key], self._said(answer[key], [answer["node_id"]]))

    def _said(self, holds: bool, nodes: Sequence[str]) -> str:
        where = printable(f"node{'s' * (len(nodes) > 1)} {', '.join(nodes)}")
        if self.state in ("present", "absent"):
            return f"{'someone' if holds else 'nobody'} is sensed at {where}"
        return f"{self.state} is {'active' if holds else 'not active'} at {where}"


def _is_simulator(answer: Answer) -> bool:
    return NodeId.parse(answer["node_id"]).is_simulator


def _unknown(refusal: Refused) -> Verdict:
    if refusal.code not in _PASSING:
        raise SetupError(refusal.message)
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
    deadline, since = trio.current_time() + timeout_s, math.inf
    while True:
        asked_at = trio.current_time()
        on_verdict(verdict := await condition.check(survey))
        now = trio.current_time()
        since = min(since, asked_at) if verdict.met else math.inf
        if asked_at - since >= lasting_s:
            return verdict
        if now >= deadline:
            return (
                Verdict(False, f"{verdict.why}, but not for long enough")
                if verdict.met
                else verdict
            )
        await trio.sleep(POLL_S)
