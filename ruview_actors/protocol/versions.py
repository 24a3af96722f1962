"""The protocol versions, and how they differ."""

import attrs

from ruview_actors.errors import quoted
from ruview_actors.protocol.jsonrpc import INVALID_PARAMS, Params, RpcError, malformed

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
UNSUPPORTED_VERSION = -32022


@attrs.frozen(eq=False, kw_only=True)
class Version:
    name: str
    modern: bool = False  # no sessions: each request says what it speaks
    batches: bool = False
    structured: bool = True  # structuredContent, output schemas and titles
    needs_session: bool = False
    bad_arguments_are_results: bool = False


DEFAULT = Version(name="2025-03-26", batches=True, structured=False)
NEWEST_LEGACY = Version(name="2025-11-25", needs_session=True, bad_arguments_are_results=True)
MODERN = Version(name="2026-07-28", modern=True, bad_arguments_are_results=True)
LEGACY = {
    version.name: version
    for version in (
        Version(name="2024-11-05", structured=False),
        DEFAULT,
        Version(name="2025-06-18", needs_session=True),
        NEWEST_LEGACY,
    )
}


def negotiate(requested: str) -> Version:
    return LEGACY.get(requested, NEWEST_LEGACY)


def declares_version(params: Params) -> bool:
    meta = params.get("_meta")
    return type(meta) is dict and VERSION_KEY in meta


def declared_version(params: Params) -> str:
    """What a sessionless request says it speaks."""
    meta = params.get("_meta")
    if (
        type(meta) is not dict
        or type(name := meta.get(VERSION_KEY)) is not str
        or type(meta.get(CAPABILITIES_KEY)) is not dict
    ):
        raise malformed(
            INVALID_PARAMS,
            f"In {MODERN.name}, params._meta needs {VERSION_KEY} and {CAPABILITIES_KEY}. "
            f"The other supported versions are {', '.join(LEGACY)}.",
        )
    return name


def require_modern(name: str) -> Version:
    if name != MODERN.name:
        raise RpcError(
            UNSUPPORTED_VERSION,
            f"Version {quoted(name)} is not supported here. Use {MODERN.name}, or initialize.",
            {"supported": [MODERN.name], "requested": name[:80]},
            http_status=400,
        )
    return MODERN
