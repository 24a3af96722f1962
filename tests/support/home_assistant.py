"""A small Home Assistant: its WebSocket API's login, `subscribe_entities` and history."""

import json
import time
from collections import defaultdict
from datetime import datetime

from tests.support.upstream import FakeUpstream

TOKEN = "a-long-lived-token"


def sensor_tables(**sensors):
    """`[sensors]` from name="kind", for binary_sensor.NAME, or name=("entity", "kind")."""
    pairs = {n: (f"binary_sensor.{n}", s) if isinstance(s, str) else s for n, s in sensors.items()}
    return "".join(f'[sensors.{n}]\nentity = "{e}"\nkind = "{k}"\n' for n, (e, k) in pairs.items())


class FakeHomeAssistant(FakeUpstream):
    path = "/api/websocket"

    def __init__(self):
        super().__init__()
        self.states = {}
        self.past = defaultdict(list)  # None: it has no history integration
        self.subscriptions, self.questions = [], []
        self.logins = 0
        self._text = ""

    def table(self, token=TOKEN):
        return f'[home_assistant]\nurl = "{self.url}"\ntoken = "{token}"\n'

    def set(self, entity, state, ago_s=0, **attributes):
        """A name with no domain is a binary sensor's. The state None removes the entity."""
        entity = entity if "." in entity else f"binary_sensor.{entity}"
        with self._lock:
            change = {"s": state, "lc": time.time() - ago_s, "c": "01JGJ"}
            if self.past is not None:
                self.past[entity].append({"s": state or "", "lu": change["lc"]})
            if state is None:
                event = {"r": [entity]}
                del self.states[entity]
            elif entity in self.states:
                event = {"c": {entity: {"+": change | ({"a": attributes} if attributes else {})}}}
                self.states[entity] |= change
            else:
                self.states[entity] = change | {"a": attributes}
                event = {"a": {entity: self.states[entity]}}
            for outbox in self._outboxes:
                outbox.put([json.dumps({"id": 1, "type": "event", "event": event})])

    def restart(self):
        """Its entities are gone, as in its first moments. Returns their states, to set again."""
        self.stop()
        states, self.states = self.states, {}
        self.start()
        return {entity: state["s"] for entity, state in states.items()}

    def _history(self, request):
        if self.past is None:
            return {"success": False, "error": {"code": "unknown_command", "message": "Unknown."}}
        start_s, result = datetime.fromisoformat(request["start_time"]).timestamp(), {}
        for entity in request["entity_ids"]:
            before = [row | {"lu": start_s} for row in self.past[entity] if row["lu"] <= start_s]
            result[entity] = before[-1:] + [row for row in self.past[entity] if row["lu"] > start_s]
        return {"success": True, "result": result}

    def _greet(self, outbox):
        outbox.put([json.dumps({"type": "auth_required", "ha_version": "2026.12.4"})])

    def _hear(self, message, outbox):
        self._text += message.data
        if not message.message_finished:
            return
        request, self._text = json.loads(self._text), ""
        if request["type"] == "auth":
            self.logins += 1
            verdict = "auth_ok" if request["access_token"] == TOKEN else "auth_invalid"
            outbox.put([json.dumps({"type": verdict})])
            return
        if request["type"] == "history/history_during_period":
            outbox.put([json.dumps({"id": 1, "type": "result"} | self._history(request))])
            self.questions.append(request)
            return
        with self._lock:
            self.subscriptions.append(request)
            wanted = request.get("entity_ids") or self.states
            snapshot = {entity: self.states[entity] for entity in wanted if entity in self.states}
            answers = (
                {"id": 1, "type": "result", "success": True, "result": None},
                {"id": 1, "type": "event", "event": {"a": snapshot}},
            )
            outbox.put(list(map(json.dumps, answers)))
            self._outboxes.append(outbox)
