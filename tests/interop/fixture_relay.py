"""Lets the conformance scenarios that ask for fixtures by name reach our own tools.

Only the name and arguments of a request change. Each response passes as it is.
"""

import contextlib
import http.client
import json

from tests.support.upstream import wait_for

_PRESENCE = {"name": "ruview_presence_now", "arguments": {"node_id": "1"}}
_STAND_INS = {
    "greet": _PRESENCE,
    "test_simple_text": _PRESENCE,
    "test_error_handling": _PRESENCE | {"arguments": {"node_id": "250"}},
    "test_simple_prompt": {"name": "ruview_diagnose_node", "arguments": {"node_id": "1"}},
    "test://static-text": {"uri": "ruview://fleet/topology"},
    "test://watched-resource": {"uri": "ruview://nodes"},
}
_NEVER_AWAITED_S = 60  # the suite cancels the jobs that it asks to take this long


class FixtureRelay:
    def __init__(self, server, household):
        self._server, self._household = server, household

    def respond(self, path, headers, message):
        params, falls_at = message.get("params", {}), None
        fixture = params.get("name") or params.get("uri")
        if fixture in ("slow_compute", "failing_job"):
            seconds = params["arguments"].get("seconds", 1)
            falls_at = self._quiet_node() if 0 < seconds < _NEVER_AWAITED_S else None
            arguments = {"kind": "fall", "node_id": falls_at or "2", "wait_s": seconds and 60}
            params |= {"name": "ruview_events_list", "arguments": arguments}
        elif "ref" in params:
            params["ref"]["name"] = _STAND_INS["test_simple_prompt"]["name"]
        else:
            params |= _STAND_INS.get(fixture, {})
        if fixture and headers["Mcp-Name"] == fixture:
            headers.replace_header("Mcp-Name", params.get("name") or params["uri"])
        del headers["Content-Length"]

        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self._server.port)) as ours:
            ours.request("POST", path, json.dumps(message), dict(headers))
            response = ours.getresponse()
            body = response.read()
        if falls_at:
            self._household.fall(falls_at)
        return response.status, dict(response.headers), body

    def _quiet_node(self):
        node_id, client = self._household.new_node(), self._server.client()
        wait_for(lambda: client.attempt("presence.now", node_id=node_id)["ok"])
        return node_id
