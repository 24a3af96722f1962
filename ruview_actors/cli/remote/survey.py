"""One question, put to many nodes."""

from collections.abc import Mapping, Sequence

import trio

from ruview_actors.cli.remote.connection import Answer, Refused, Remote
from ruview_actors.model.errors import Code

FEW_NODES = 8  # asked one by one, which needs no `fleet` grant
_ASK_AGAIN_S = 30  # after a denial, so that polling does not fill the audit trail with them


class Survey:
    def __init__(self, remote: Remote) -> None:
        self.remote = remote
        self._denials: dict[tuple[str, str | None], tuple[float, Refused]] = {}

    async def ask(
        self, tool: str, nodes: Sequence[str], arguments: Mapping[str, str] | None = None
    ) -> list[Answer | Refused]:
        """In the order of `nodes`. Raises SetupError."""
        known = {}
        if len(nodes) > FEW_NODES:
            fleet = await self._ask(tool, None, arguments or {})
            if not isinstance(fleet, Refused):
                known = {answer["node_id"]: answer for answer in fleet.get("nodes", ())}
        return [known.get(node) or await self._ask(tool, node, arguments or {}) for node in nodes]

    def forget_denials(self) -> None:
        self._denials.clear()

    async def _ask(
        self, tool: str, node: str | None, arguments: Mapping[str, str]
    ) -> Answer | Refused:
        now = trio.current_time()
        if (denial := self._denials.get((tool, node))) and now < denial[0]:
            return denial[1]
        try:
            return await self.remote.call(tool, {"node_id": node, **arguments})
        except Refused as refusal:
            if refusal.code == Code.POLICY_DENIED:
                self._denials[tool, node] = now + _ASK_AGAIN_S, refusal
            return refusal
