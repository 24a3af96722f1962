"""The protocol versions, and how they differ."""

import attrs
from msgspec import UNSET

from ruview_actors import __version__
from ruview_actors.model.text import quoted
from ruview_actors.server.protocol.jsonrpc import (
    CAPABILITIES_KEY,
    INVALID_PARAMS,
    VERSION_KEY,
    Capabilities,
    Params,
    RequestMeta,
    RpcError,
    malformed,
)

UNSUPPORTED_VERSION = -32022
SERVER_INFO = {"name": "ruview-actors", "version": __version__}
SERVER_META = {"io.modelcontextprotocol/serverInfo": SERVER_INFO}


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
SUPPORTED = (MODERN.name, *reversed(LEGACY))


def negotiate(requested: str) -> Version:
    return LEGACY.get(requested, NEWEST_LEGACY)


def says_modern(params: Params) -> bool:
    return type(meta := params.meta) is RequestMeta and meta.version is not UNSET


def modern_name(params: Params) -> str | None:
    """The version that `_meta` names, if it has all that a request with no session needs."""
    meta = params.meta
    if type(meta) is RequestMeta and (
        type(meta.capabilities) is Capabilities or meta.capabilities == []
    ):
        return meta.version if type(meta.version) is str else None
    return None


def incomplete_meta() -> RpcError:
    return malformed(
        INVALID_PARAMS,
        f"In {MODERN.name}, params._meta needs {VERSION_KEY} and {CAPABILITIES_KEY}. "
        f"The other supported versions are {', '.join(LEGACY)}.",
    )


def require_modern(name: str | None) -> Version:
    if name is None:
        raise incomplete_meta()
    if name != MODERN.name:
        raise RpcError(
            UNSUPPORTED_VERSION,
            f"Version {quoted(name)} is not supported here. Use {MODERN.name}, or initialize.",
            {"supported": SUPPORTED, "requested": name[:80]},
            http_status=400,
        )
    return MODERN
