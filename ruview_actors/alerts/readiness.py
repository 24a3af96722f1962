"""Whether an incident would be noticed and could be sent, and the heartbeat that says so."""

import logging
from collections.abc import Callable

import attrs
import trio

from ruview_actors.access.policy import Policy
from ruview_actors.history.writer import HistoryWriter
from ruview_actors.model.times import now_ms
from ruview_actors.network.failures import explain
from ruview_actors.network.http import open_http_client
from supervisors import Child, Context

logger = logging.getLogger(__name__)

_LOOK_S = 1.0
_TIMEOUT_S = 10.0
_RETRY_S = 15.0  # healthchecks.io takes five a minute
_HIDDEN_REFUSALS = (b"not found", b"rate limited")  # which it sends with status 200


@attrs.frozen
class HeartbeatStatus:
    ok: bool | None = None  # whether the last one was taken; None before the first
    problem: str | None = None
    last_ms: int | None = None  # of the last that was taken


class Readiness:
    def __init__(
        self, writer: HistoryWriter, policy: Policy, undelivered: Callable[[], list[str]]
    ) -> None:
        self._writer, self._policy, self._undelivered = writer, policy, undelivered
        self._settings, self._latest = writer.settings, HeartbeatStatus()

    def child(self) -> Child:
        return Child("heartbeat", self._run)

    @property
    def heartbeat(self) -> HeartbeatStatus | None:
        """None if there is to be none."""
        return self._latest if self._settings.config.heartbeat.url else None

    def problems(self) -> list[str]:
        """Empty while all is ready. They name no room or node, so any caller may read them."""
        writer, rules = self._writer, self._policy.rules
        found = [writer.problem] if writer.problem else []
        if not writer.lease.is_served:
            found.append("no process is on duty")
        if not rules.paused:
            found += self._deafness()
        elif not rules.keep_falls:
            found.append("sensing is paused")
        return found + self._undelivered()

    def _deafness(self) -> list[str]:
        nodes = self._writer.household.snapshot(trio.current_time()).nodes
        heard = {node_id for node_id, node in nodes.items() if node.heard and not node.simulator}
        if not heard:
            return ["no sensor is reporting"]
        rooms = self._settings.layout.rooms.values()
        if any(room.nodes and heard.isdisjoint(room.nodes) for room in rooms):
            return ["a room has no sensor that is reporting"]
        return []

    async def _run(self, context: Context[None]) -> None:
        context.started()
        while True:
            entry, began_at = self._settings.config.heartbeat, trio.current_time()
            is_ours = self._writer.lease.is_held and not self._settings.demo
            if not (entry.url and is_ours) or self.problems():
                await trio.sleep(min(_LOOK_S, entry.every_s))
                continue
            problem = await _fetch(entry.url)
            if problem and problem != self._latest.problem:
                logger.error("the heartbeat is not getting through: %s", problem)
            last_ms = self._latest.last_ms if problem else now_ms()
            self._latest = HeartbeatStatus(not problem, problem, last_ms)
            due_at = began_at + (min(entry.every_s, _RETRY_S) if problem else entry.every_s)
            await trio.sleep_until(due_at)


async def _fetch(url: str) -> str | None:
    """Why it failed, without the address, which is a secret."""
    async with open_http_client(_TIMEOUT_S) as client:
        import httpx2

        try:
            with trio.fail_after(_TIMEOUT_S):
                async with client.stream("GET", url) as answer:
                    body = b""
                    async for part in answer.aiter_bytes():
                        if len(body := body + part) > 100:
                            break
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, trio.TooSlowError) as error:
            return str(explain(error))
    if not answer.is_success:
        return f"the answer has status {answer.status_code}"
    return next((f"the answer is '{r.decode()}'" for r in _HIDDEN_REFUSALS if r in body), None)
