"""Some clients start a process for each call, which would always find the cache still empty."""

import trio

from ruview_actors.bridge import Bridge
from ruview_actors.model.readings import ROUND_S, LinkState
from ruview_actors.server.protocol import jsonrpc
from ruview_actors.server.protocol.jsonrpc import Request, RpcError

LONGEST_WAIT_S = 3.0
_POLL_S = 0.02
_QUESTIONS = ("tools/call", "resources/read", "prompts/get")


class FirstReadings:
    def __init__(self, bridge: Bridge) -> None:
        self._bridge = bridge
        self._deadline = trio.current_time() + LONGEST_WAIT_S
        self.awaited = True

    async def wait_to_answer(self, message: bytes) -> None:
        """Until the node that it asks about has reported, or all nodes have had time to."""
        try:
            request = jsonrpc.decode(message)
            if isinstance(request, Request) and request.method not in _QUESTIONS:
                return
            arguments = request.params.arguments if isinstance(request, Request) else None
        except RpcError:
            return
        named = arguments.get("node_id") if isinstance(arguments, dict) else None
        node_id = self._bridge.settings.layout.node_id(str(named))
        while (now := trio.current_time()) < self._deadline and self._may_yet_report():
            nodes = self._bridge.household.snapshot(now).nodes
            if node_id in nodes and nodes[node_id].heard:
                return
            if any(node.heard for node in nodes.values()):
                self._deadline = min(self._deadline, now + ROUND_S)
            await trio.sleep(_POLL_S)
        self.awaited = False

    def _may_yet_report(self) -> bool:
        settings, links = self._bridge.settings, self._bridge.cache.upstreams.values()
        return len(links) < len(settings.servers) + len(settings.brokers) or any(
            link.state is LinkState.CONNECTED or not link.last_error for link in links
        )
