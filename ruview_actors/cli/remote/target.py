"""Which bridge to ask, and how a client reaches or starts one."""

import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path

import attrs

import ruview_actors
from ruview_actors.model.errors import SetupError
from ruview_actors.settings.addresses import host_and_port, local_host, split_url
from ruview_actors.settings.config import Http
from ruview_actors.settings.endpoints import parse_token

_MAX_TOKEN_CHARACTERS = 4096


@attrs.frozen
class Target:
    """With nothing set: this machine's `serve` if it runs, or else a bridge of our own."""

    url: str | None = None
    token: str | None = attrs.field(default=None, repr=False)
    agent: str | None = None  # whose grants apply, with no token
    demo: bool = False  # start our own, on the built-in household


def mcp_url(spelled: str) -> str:
    """Raises ValueError, which never repeats the address."""
    parts = split_url(spelled, "http")
    if parts.scheme not in ("http", "https") or "@" in parts.netloc or parts.query:
        raise ValueError("write it as http(s)://host:port/mcp, and give a token separately")
    if not parts.geturl().isprintable():
        raise ValueError("the address holds a control character")
    return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/') or '/mcp'}"


def local_url(http: Http) -> str:
    """Where `serve` listens if it is given no flags."""
    scheme = "https" if http.tls_cert else "http"
    return f"{scheme}://{host_and_port(local_host(http.host), http.port)}/mcp"


def read_token(file: Path | None, environ: Mapping[str, str]) -> str | None:
    """From the file, or else RUVIEW_MCP_TOKEN. Raises SetupError."""
    try:
        if file is None:
            return parse_token(environ.get("RUVIEW_MCP_TOKEN"))
        with file.open(encoding="utf-8-sig") as opened:
            text = opened.read(_MAX_TOKEN_CHARACTERS + 1)
        if len(text) > _MAX_TOKEN_CHARACTERS or not (token := parse_token(text)):
            raise ValueError("the file must hold one token and nothing else")
        return token
    except UnicodeDecodeError:
        raise SetupError(f"{file} is not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise SetupError(f"cannot read {file}: {error.strerror}") from None
    except ValueError as error:
        raise SetupError(f"{file or 'RUVIEW_MCP_TOKEN'}: {error}") from None


def stdio_command(agent: str, *, demo: bool) -> list[str]:
    """With -P, no file in the client's working directory can shadow a module of ours."""
    command = [sys.executable, "-P", "-m", "ruview_actors", "stdio", "--agent", agent]
    return [*command, "--demo"] if demo else command


def import_path() -> dict[str, str]:
    """The variable that `stdio_command` needs if this copy runs from a checkout."""
    root = Path(ruview_actors.__file__).parents[1]
    installed = root.resolve() == Path(sysconfig.get_path("purelib")).resolve()
    return {} if installed else {"PYTHONPATH": str(root)}
