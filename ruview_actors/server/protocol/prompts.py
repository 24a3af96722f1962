"""prompts/get, and completion of the arguments of prompts and resource templates."""

import msgspec

from ruview_actors.model.text import quoted
from ruview_actors.server.protocol.content import as_text
from ruview_actors.server.protocol.exchange import Peer
from ruview_actors.server.protocol.jsonrpc import (
    INVALID_PARAMS,
    Request,
    RpcError,
    named,
    table_param,
    text_param,
)
from ruview_actors.tools.catalogue import Catalogue, spellings
from ruview_actors.tools.gate.declarations import Operation
from ruview_actors.tools.gate.gate import Gate
from ruview_actors.tools.gate.schemas import input_schema

_MAX_COMPLETIONS = 100


class Prompts:
    def __init__(self, gate: Gate, catalogue: Catalogue) -> None:
        self._gate = gate
        self._prompts = {name: prompt for prompt in catalogue.prompts for name in spellings(prompt)}
        self._completable: dict[str, Operation] = {r.uri: r for r in catalogue.resources}
        self._completable.update(self._prompts)

    def get(self, request: Request, peer: Peer) -> bytes:
        prompt = named("prompt", self._prompts, request.params)
        question = self._gate.question(prompt, table_param(request.params, "arguments"))
        text = self._gate.read(question, peer.who, peer.session)
        user_message = b'{"role":"user","content":{"type":"text","text":%b}}' % as_text(text)
        return b'{"description":%b,"messages":[%b]}' % (
            msgspec.json.encode(prompt.title),
            user_message,
        )

    def complete(self, request: Request, peer: Peer) -> bytes:
        reference, argument = (
            table_param(request.params, "ref"),
            table_param(request.params, "argument"),
        )
        target = text_param(reference, "uri" if "uri" in reference else "name")
        name, typed = text_param(argument, "name"), text_param(argument, "value").strip().lower()
        if (operation := self._completable.get(target)) is None:
            raise RpcError(INVALID_PARAMS, f"There is no prompt or template {quoted(target)}")
        field = input_schema(operation)["properties"].get(name, {})
        if field and name == "node_id":
            choices = self._gate.granted_node_ids(operation, peer.who)
        else:
            choices = field.get("enum", [])
        values = [choice for choice in choices if choice.lower().startswith(typed)]
        completion = {
            "values": values[:_MAX_COMPLETIONS],
            "total": len(values),
            "hasMore": len(values) > _MAX_COMPLETIONS,
        }
        return msgspec.json.encode({"completion": completion})
