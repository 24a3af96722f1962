"""Stands in for the model behind Claude Code, and shows what that model would be told."""

import itertools
import json
import threading


class MockModel:
    def __init__(self, *steps):
        """Each step is given the tool results so far, and gives a tool's name and arguments."""
        self._steps = steps
        self._ids = itertools.count()
        self.messages = []  # of the latest turn
        self.asked = threading.Event()

    def results(self):
        blocks = [b for m in self.messages if isinstance(m["content"], list) for b in m["content"]]
        return [block for block in blocks if block["type"] == "tool_result"]

    def answers(self):
        return [json.JSONDecoder().raw_decode(text_of(result))[0] for result in self.results()]

    def respond(self, path, headers, request):
        block, reason = {"type": "text", "text": ""}, "end_turn"
        delta = {"type": "text_delta", "text": "Done."}
        if request.get("tools") and "count_tokens" not in path:  # not a request for a title
            self.messages = request["messages"]
            self.asked.set()
            if (done := len(self.results())) < len(self._steps):
                tool, arguments = self._steps[done](self.answers())
                name, reason = f"mcp__ruview__{tool}", "tool_use"
                block = {
                    "type": reason,
                    "id": f"toolu_{next(self._ids)}",
                    "name": name,
                    "input": {},
                }
                delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{next(self._ids)}", "type": "message", "role": "assistant"}
        message |= {"model": request.get("model"), "content": [], "usage": usage}
        events = {
            "message_start": {"message": message},
            "content_block_start": {"index": 0, "content_block": block},
            "content_block_delta": {"index": 0, "delta": delta},
            "content_block_stop": {"index": 0},
            "message_delta": {"delta": {"stop_reason": reason}, "usage": usage},
            "message_stop": {},
        }
        body = "".join(
            f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"
            for kind, fields in events.items()
        )
        return 200, {"Content-Type": "text/event-stream"}, body.encode()


def text_of(result):
    content = result["content"]
    return content if isinstance(content, str) else content[0]["text"]
