"""resources/read."""

import re
from typing import cast
from urllib.parse import unquote

import msgspec

from ruview_actors.model.errors import Code, Refusal
from ruview_actors.model.text import quoted
from ruview_actors.server.protocol.content import as_text
from ruview_actors.server.protocol.exchange import Peer
from ruview_actors.server.protocol.jsonrpc import INVALID_PARAMS, Request, RpcError, text_param
from ruview_actors.server.protocol.versions import Version
from ruview_actors.tools.catalogue import Catalogue
from ruview_actors.tools.gate.declarations import Resource
from ruview_actors.tools.gate.gate import Gate
from ruview_actors.tools.gate.naming import Question

RESOURCE_NOT_FOUND = -32002
MAX_URI_CHARS = 1024
_NODE_URI = re.compile(r"(ruview://nodes/)([^/]+)(/.+)")
_encode = msgspec.json.encode


class Resources:
    def __init__(self, gate: Gate, catalogue: Catalogue) -> None:
        self._gate = gate
        self._by_uri = {resource.uri: resource for resource in catalogue.resources}

    def question(self, uri: str, version: Version) -> Question:
        """The resource that `uri` names, with the arguments that it holds."""
        template, arguments = uri, {}
        if len(uri) <= MAX_URI_CHARS and (match := _NODE_URI.fullmatch(uri)):
            template, arguments = f"{match[1]}{{node_id}}{match[3]}", {"node_id": unquote(match[2])}
        if resource := self._by_uri.get(template):
            return self._gate.question(resource, arguments)
        known = ", ".join(self._by_uri)
        raise _not_found(f"There is no resource {quoted(uri)}. There are: {known}", uri, version)

    def read(self, request: Request, peer: Peer) -> bytes:
        uri = text_param(request.params, "uri")
        question = self.question(uri, peer.version)
        try:
            encoded = self._gate.read(question, peer.who, peer.session)
        except Refusal as refusal:
            if refusal.code is Code.UNKNOWN_NODE:
                raise _not_found(RpcError.of(refusal).message, uri, peer.version) from None
            raise
        return b'{"contents":[{"uri":%b,"mimeType":"%b","text":%b}]%b}' % (
            _encode(uri),
            cast(Resource, question.operation).mime_type.encode(),
            as_text(encoded),
            b',"ttlMs":0,"cacheScope":"private"' if peer.version.modern else b"",
        )


def _not_found(message: str, uri: str, version: Version) -> RpcError:
    code = INVALID_PARAMS if version.modern else RESOURCE_NOT_FOUND
    return RpcError(code, message, {"uri": uri[:MAX_URI_CHARS]})
