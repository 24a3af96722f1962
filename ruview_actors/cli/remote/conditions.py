"""What `wait` waits for. A condition is met, not met, or unknown."""

import math
from collections.abc import Callable, Sequence

import attrs
import trio

from ruview_actors.cli.remote.choosing import ROUND_S
from ruview_actors.cli.remote.connection import Answer, Lost, Refused, Remote
from ruview_actors.cli.remote.survey import Survey
from ruview_actors.model.errors import Code, SetupError
from ruview_actors.model.text import folded, printable, quoted
from ruview_actors.sensing.observations import SIMULATOR

POLL_S = 0.2
_ONLY_SIMULATOR = "only RuView's simulator is reporting, and it senses nobody real"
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
        """`absent` needs every node's word, and anything else one node's. Raises SetupError."""
        try:
            nodes, doubt = (self.nodes, None) if self.nodes else await self._list(survey.remote)
            found = await self._ask(survey, nodes)
        except Lost as lost:
            return Verdict(None, str(lost))
        except Refused as refusal:
            return _unknown(refusal)
        if doubt:
            found.append(Verdict(None, doubt))
        wanted = self.state != "absent"
        for holds, met in ((True, wanted), (None, None)):
            if first := next((each for each in found if each.met is holds), None):
                return Verdict(met, first.why)
        return Verdict(not wanted, found[0].why if len(found) == 1 else self._said(False, nodes))

    async def _list(self, remote: Remote) -> tuple[list[str], str | None]:
        """The nodes to ask, and why there may be others."""
        listing = await remote.call("node.list")
        nodes = [node for node in listing["nodes"] if not _is_simulator(node)]
        doubts = [
            printable(f"{link['address']} is not reached ({link['last_error'] or 'no answer yet'})")
            for link in listing["upstreams"]
            if link["state"] == "connecting" and self.room is None
        ]
        if listing["omitted"]:
            doubts.append("there are too many nodes to list; name some with --node")
        if self.room is not None:
            rooms = dict.fromkeys(node["room"] for node in nodes if node["room"])
            nodes = [
                node for node in nodes if node["room"] and folded(node["room"]) == folded(self.room)
            ]
            if not nodes:
                known = printable(", ".join(rooms)) or "none"
                raise SetupError(f"there is no room {quoted(self.room)}. Rooms: {known}.")
        if not nodes:
            doubts.append(_ONLY_SIMULATOR if listing["nodes"] else "no node has reported")
        return [node["node_id"] for node in nodes], next(iter(doubts), None)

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
    return bool(answer["node_id"].rpartition(".")[2] == SIMULATOR)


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
    # A bridge that has just connected may know of only some of its nodes, so "nobody at any"
    # must outlast one round of reports. That may run past the timeout.
    unlisted = condition.state == "absent" and not condition.nodes and condition.room is None
    confirming_s = ROUND_S if unlisted else 0
    survey = Survey(remote)
    deadline, since = trio.current_time() + timeout_s, math.inf
    while True:
        asked_at = trio.current_time()
        on_verdict(verdict := await condition.check(survey))
        now = trio.current_time()
        since = min(since, asked_at) if verdict.met else math.inf
        if asked_at - since >= max(lasting_s, confirming_s):
            return verdict
        if now >= deadline and not (verdict.met and asked_at - since < confirming_s):
            return (
                Verdict(False, f"{verdict.why}, but not for long enough")
                if verdict.met
                else verdict
            )
        await trio.sleep(POLL_S)
