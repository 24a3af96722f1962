"""The format of policy.json."""

import json
import re
from collections.abc import Iterator
from typing import Annotated, Any

import attrs
from msgspec import Meta

from ruview_actors.access.scopes import DEFAULT_SCOPES, Scope
from ruview_actors.access.switches import Switch, pause_in_force
from ruview_actors.model.structuring import OMITTED, Invalid, structure, written
from ruview_actors.model.text import quoted
from ruview_actors.model.times import parse_instant
from ruview_actors.settings.config import check_version

FORMAT_VERSION = 2
MAX_FILE_BYTES = 4 << 20
DEFAULT_SUBSCRIPTION_S = 3600.0
EVERYONE = "everyone"


class BrokenPolicy(ValueError):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")
        self.line = line


def agent_name(spelled: str) -> str:
    """Names go into commands that we quote to people, so they are kept shell-safe."""
    name = spelled.strip().lower()
    if not re.fullmatch(r"[a-z0-9][a-z0-9_.@-]{0,63}", name):
        raise ValueError(
            f"{quoted(spelled)} cannot name an agent; use up to 64 letters, digits and _ . @ -"
        )
    return name


@attrs.frozen
class Grant:
    scopes: tuple[Scope, ...]
    nodes: tuple[str, ...] | None = None  # None: every node
    expires: str | None = None
    max_subscription_s: Annotated[float | None, Meta(gt=0, le=366 * 86_400)] = None

    def __attrs_post_init__(self) -> None:
        self.expiry()

    @staticmethod
    def reshape(raw: object) -> object:
        """Empty text usually means "omitted", which here would widen the grant."""
        if isinstance(raw, dict) and any(v in ("", "null") for v in written(raw, "nodes")):
            raise ValueError("nodes must be a list; leave it out to grant every node")
        if isinstance(raw, dict) and any(v in ("", "null") for v in written(raw, "expires")):
            raise ValueError("expires is empty; give a time, or leave it out to grant for good")
        return raw

    def expiry(self) -> float | None:
        """Unix seconds."""
        return None if self.expires is None else parse_instant("expires", self.expires)


def _digest(spelled: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{64}", digest := spelled.strip().lower()):
        raise ValueError("sha256 must be 64 hex digits; make tokens with `token create`")
    return digest


@attrs.frozen
class Token:
    sha256: str = attrs.field(converter=_digest)
    created: str | None = None
    # Set for a client that signs in with OAuth. `sha256` then names the approval, which outlasts
    # the client's tokens, and is the hash of none.
    client: str | None = None


@attrs.frozen
class Agent:
    # With a role, it has only its own grants, and is offered only the tools that they open.
    role: Scope | None = None
    grants: tuple[Grant, ...] = ()
    revoked: tuple[Scope, ...] = ()  # withheld from this agent, although everyone has them
    tokens: tuple[Token, ...] = ()


def _fold_agent_names(agents: dict[str, Agent]) -> dict[str, Agent]:
    folded = {agent_name(name): agent for name, agent in agents.items()}
    if len(folded) < len(agents):
        raise ValueError("two agents differ only in letter case or spaces")
    if EVERYONE in folded:
        raise ValueError(f'grants for all agents go in the top-level "{EVERYONE}" list')
    return folded


@attrs.frozen
class Document:
    version: Annotated[int, Meta(ge=1)] = FORMAT_VERSION
    paused: bool = False  # until it is resumed
    pause: Switch | None = None  # its terms; with an `until`, a pause in itself
    away: Switch | None = None
    # Stays on when the last token is revoked, or its holder could come back as `anonymous`.
    require_token: bool = False
    everyone: tuple[Grant, ...] = (Grant(DEFAULT_SCOPES),)
    agents: dict[str, Agent] = attrs.field(factory=dict, converter=_fold_agent_names)

    @staticmethod
    def reshape(raw: object) -> object:
        """A null would mean "the default", which grants more than an empty list."""
        if isinstance(raw, dict) and any(value in OMITTED for value in written(raw, EVERYONE)):
            return {key: [] if key.strip().lower() == EVERYONE else raw[key] for key in raw}
        return raw

    def __attrs_post_init__(self) -> None:
        digests = [t.sha256 for a in self.agents.values() for t in a.tokens]
        if len(set(digests)) < len(digests):
            raise ValueError("one token is listed twice")

    def pause_at(self, now: float) -> Switch | None:
        return pause_in_force(self.paused, self.pause, now)


def render(document: Document) -> bytes:
    data = attrs.asdict(document, filter=lambda _, value: value is not None)
    return json.dumps(data, indent=2).encode() + b"\n"


def parse(content: bytes) -> Document:
    """Raises BrokenPolicy."""
    if len(content) > MAX_FILE_BYTES:
        raise BrokenPolicy(1, "the file is over the limit of 4 MiB")
    try:
        text = content.decode("utf-8-sig")
        data = json.loads(text, object_pairs_hook=_without_repeats)
        if isinstance(data, dict):
            check_version(data, FORMAT_VERSION)
            if all(version in OMITTED for version in written(data, "version")):
                data = {k: v for k, v in data.items() if k.strip().lower() != "version"}
                data["version"] = 1
        return _upgraded(structure(data, Document))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise BrokenPolicy(line, "the file is not UTF-8 text; save it as UTF-8") from None
    except json.JSONDecodeError as error:
        raise BrokenPolicy(error.lineno, f"{error.msg} (column {error.colno})") from None
    except RecursionError:
        raise BrokenPolicy(1, "values are nested too deeply") from None
    except _Repeated as error:
        raise BrokenPolicy(
            _line_of_repeat(text), f"{quoted(error.args[0])} is given twice"
        ) from None
    except Invalid as error:
        raise BrokenPolicy(_line_of(text, error.path), str(error)) from None
    except ValueError as error:
        raise BrokenPolicy(1, str(error)) from None


def _upgraded(document: Document) -> Document:
    """In format 1, `events` also allowed what `acknowledge` now does."""
    if document.version > 1:
        return document

    def split(scopes: tuple[Scope, ...]) -> tuple[Scope, ...]:
        return (*scopes, Scope.ACKNOWLEDGE) if Scope.EVENTS in scopes else scopes

    def grants(old: tuple[Grant, ...]) -> tuple[Grant, ...]:
        return tuple(attrs.evolve(grant, scopes=split(grant.scopes)) for grant in old)

    agents = {
        name: attrs.evolve(agent, grants=grants(agent.grants), revoked=split(agent.revoked))
        for name, agent in document.agents.items()
    }
    return attrs.evolve(document, version=2, everyone=grants(document.everyone), agents=agents)


class _Repeated(Exception):
    pass


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise _Repeated(key)
        table[key] = value
    return table


def _paths(text: str) -> Iterator[tuple[str, int]]:
    """The dotted path and offset of each key and list item of a JSON text."""
    path: list[str | int] = []
    previous = ""
    for match in re.finditer(r'("(?:[^"\\]|\\.)*")(\s*:)?|[^\s]', text):
        token = match[0]
        if previous in ("[", ",") and path and isinstance(path[-1], int):
            path[-1] += 1
            yield ".".join(map(str, path)), match.start()
        if token in ("{", "["):
            path.append(-1 if token == "[" else "")
        elif token in ("}", "]"):
            del path[-1:]
        elif match[2] and path:
            path[-1] = match[1][1:-1]
            yield ".".join(map(str, path)), match.start()
        previous = token


def _line_of(text: str, wanted: str) -> int:
    """The line of the deepest value on the way to `wanted`."""
    offsets = [at for path, at in _paths(text) if f"{wanted}.".startswith(f"{path}.")]
    return text.count("\n", 0, max(offsets, default=0)) + 1


def _line_of_repeat(text: str) -> int:
    seen: dict[str, int] = {}
    offset = next((at for path, at in _paths(text) if seen.setdefault(path, at) != at), 0)
    return text.count("\n", 0, offset) + 1
