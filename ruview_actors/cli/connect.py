"""`connect`: the command or config that points an MCP client at this installation."""

import os
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import click

from ruview_actors.access import edits
from ruview_actors.access.document import Document
from ruview_actors.access.policy_file import read_policy
from ruview_actors.access.rules import ANONYMOUS, Rules
from ruview_actors.access.scopes import Scope
from ruview_actors.cli.asking import URL, token_file_option
from ruview_actors.cli.owner import AGENT, create_private
from ruview_actors.cli.policy import change_policy
from ruview_actors.cli.remote import signing_in
from ruview_actors.cli.remote.clients import (
    CLIENTS,
    SERVER_NAME,
    Address,
    Entry,
    Launch,
    claude_command,
    shell_line,
)
from ruview_actors.cli.remote.target import import_path, local_url, read_token, stdio_command
from ruview_actors.cli.token import ROLE, check_holder, create_token
from ruview_actors.model.errors import SetupError
from ruview_actors.model.text import comma_list
from ruview_actors.settings.resolved import Settings, load_settings

# Clients start a server with little of the shell's environment, or none.
_CARRIED = (
    *("RUVIEW_SENSING_SERVER_URL", "RUVIEW_HOST", "RUVIEW_PORT", "RUVIEW_API_TOKEN"),
    *("RUVIEW_MQTT_URL", "RUVIEW_MQTT_TLS", "RUVIEW_RATE_LIMIT", "RUVIEW_SESSION_TTL_S"),
    "RUVIEW_DATABASE_URL",
)
_PLATFORM_HOME = ("XDG_CONFIG_HOME", "XDG_DATA_HOME")


@click.command()
@click.argument("client", type=click.Choice([*CLIENTS, *signing_in.STEPS], case_sensitive=False))
@click.option("--agent", type=AGENT, help="Whose grants apply.  [default: the client's name]")
@click.option("--role", type=ROLE, help="Grant this role, and offer only its tools.")
@click.option("--http", is_flag=True, help="Use this machine's `serve`, not a process of its own.")
@click.option("--url", type=URL, help="Use the `serve` at this address.")
@click.option("--token", "new_token", is_flag=True, help="Create a token for it. Implies --http.")
@token_file_option
@click.option("--tools", default="", metavar="GLOB,...", help="Only these tools.")
@click.option("--demo", is_flag=True, help="Use the built-in household.")
@click.option(
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the config to this private file; for claude-code, an --mcp-config file.",
)
@click.option("--force", is_flag=True, help="Replace that file if it exists.")
def connect(
    client: str,
    agent: str | None,
    role: str | None,
    http: bool,
    url: str | None,
    new_token: bool,
    token_file: Path | None,
    tools: str,
    demo: bool,
    output: Path | None,
    force: bool,
) -> None:
    """Print the command or config that connects an MCP client.

    \b
      ruview-actors connect claude-code --role carer
      ruview-actors connect claude-ai
      ruview-actors connect cursor --token
      ruview-actors connect claude-code --agent swarm --output ruview.json
    """
    settings = load_settings(os.environ)
    if client in signing_in.STEPS:
        if new_token or token_file or tools or demo or output:
            raise SetupError(
                f"{client} signs in with OAuth, so only --url, --agent and --role apply."
            )
        url = signing_in.address_for(client, url, settings.config.http)
        click.echo(
            signing_in.instructions(
                client, url, settings.config.http, agent or client, role or "carer"
            )
        )
        return
    http = http or bool(url or new_token or token_file)
    lists_tools = bool(output) and client == "claude-code"
    names = _tool_names(settings, tools, role) if tools or lists_tools or (role and demo) else []
    if http and not CLIENTS[client].speaks_http:
        raise SetupError(f"{client}'s config file can only start a process; leave out --http.")
    if http and tools and not lists_tools:
        raise SetupError("over HTTP the server chooses the tools: run `serve --tools`.")
    if http and (agent or role) and not new_token:
        raise SetupError("over HTTP the token says who the agent is; add --token to make one.")
    if new_token and (token_file or demo):
        raise SetupError("--token makes a new token, so it goes with no --token-file or --demo.")
    agent = agent or client
    if role:
        check_holder(agent)
    if role and demo:
        tools = ",".join(names)  # the demo has a policy of its own
    token = read_token(token_file, os.environ) if http and not new_token else None
    is_open = http and not token and (demo or _admits_anonymous(settings, url))
    is_first = new_token and _admits_anonymous(settings, None)
    if http and not (token or new_token or is_open):
        raise SetupError(
            "that server needs a token. On its machine, add --token to make one; "
            "or give one with --token-file."
        )

    with ExitStack() as stack:
        # The file comes first: a token that could not be saved would only lock others out.
        file = stack.enter_context(create_private(output, replace=force)) if output else None
        try:
            token = create_token(agent) if new_token else token
            if role and not demo:
                give = partial(edits.give_role, agent=agent, role=Scope(role))
                change_policy("policy.grant", f"{agent}: the role {role}", give)
        except SetupError:
            stack.close()
            if output:
                output.unlink()
            raise
        entry: Entry
        if http:
            entry = Address(url or local_url(settings.config.http), token)
        else:
            command = stdio_command(agent, demo=demo) + (["--tools", tools] if tools else [])
            entry = Launch(command, _environment(settings))
        if file:
            file.write(f"{CLIENTS[client].config(entry)}\n".encode())

    if not output:
        _note(CLIENTS[client].advice + "\n")
        click.echo((claude_command if client == "claude-code" else CLIENTS[client].config)(entry))
        _note("")
    else:
        _note(f"Wrote {output}, which only you can read.")
    if output and lists_tools:
        allowed = ",".join(f"mcp__{SERVER_NAME}__{name}" for name in names)
        config = str(output.absolute())
        click.echo(shell_line(["claude", "--mcp-config", config, "--allowedTools", allowed]))
    if _holds_a_secret(entry):
        _note("This holds a secret: keep it out of version control.")
    if is_first:
        _note(
            "Warning: this is the first token, so from now on every HTTP request needs one, "
            "the dashboard's too. Make others with `ruview-actors token create AGENT`."
        )
    if http and not url:
        _note(f"Keep `ruview-actors serve{' --demo' * demo}` running.")
    if not demo and (new_token or not token):
        name = "anonymous" if http and not new_token else agent
        held, more = (f", in the role {role}", "vitals") if role else ("", "carer")
        _note(f"It acts as `{name}`{held}. To allow more: ruview-actors policy grant {name} {more}")


def _note(text: str) -> None:
    click.echo(text, err=True)


def _tool_names(settings: Settings, globs: str, role: str | None) -> list[str]:
    import trio

    from ruview_actors.plugins import Plugins
    from ruview_actors.tools.catalogue import load_catalogue, spellings
    from ruview_actors.tools.gate.offering import offered_to

    plugins = Plugins()
    trio.run(plugins.load, settings)
    chosen = load_catalogue(comma_list(globs), plugins.tools).tools
    document = edits.give_role(Document(), "agent", Scope(role)) if role else Document()
    rules = Rules.compile(document, settings.layout, default_token=None, exposed=False)
    return [spellings(tool)[0] for tool in offered_to("agent", rules, chosen)]


def _admits_anonymous(settings: Settings, url: str | None) -> bool:
    from ruview_actors.server.http.admission import is_exposed
    from ruview_actors.settings.addresses import is_loopback

    rules = Rules.compile(
        read_policy(settings.home),
        settings.layout,
        default_token=settings.bearer_token,
        exposed=is_exposed(settings.config.http),
    )
    is_local = url is None or is_loopback(urlsplit(url).hostname or "")
    return is_local and ANONYMOUS in rules.credentials


def _environment(settings: Settings) -> dict[str, str]:
    given = {name: value.strip() for name, value in os.environ.items() if value.strip()}
    env = import_path()
    if "RUVIEW_HOME" in given:
        env["RUVIEW_HOME"] = str(settings.home.config_dir)
    else:
        env |= {name: given[name] for name in _PLATFORM_HOME if name in given}
    if "RUVIEW_VECTOR_DB_PATH" in given:
        env["RUVIEW_VECTOR_DB_PATH"] = str(settings.vector_file)
    return env | {name: given[name] for name in _CARRIED if name in given}


def _holds_a_secret(entry: Entry) -> bool:
    if isinstance(entry, Address):
        return entry.token is not None
    secrets = entry.env.keys() & {"RUVIEW_API_TOKEN", "RUVIEW_DATABASE_URL"}
    return bool(secrets) or "@" in entry.env.get("RUVIEW_MQTT_URL", "")
