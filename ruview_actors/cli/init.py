"""`init`: writes a first config.toml by asking."""

import os
import sys
import tempfile
from pathlib import Path
from typing import Any

import click

from ruview_actors.access import edits
from ruview_actors.access.document import Grant
from ruview_actors.access.scopes import Scope
from ruview_actors.cli.asking import DURATION
from ruview_actors.cli.owner import create_private
from ruview_actors.cli.policy import change_policy
from ruview_actors.cli.token import create_token
from ruview_actors.model.errors import SetupError
from ruview_actors.settings.config import with_database_of
from ruview_actors.settings.home import Home
from ruview_actors.settings.resolved import load_settings

_RULES = click.Choice(["bathroom", "not-up", "night-door", "none"], case_sensitive=False)


@click.command()
@click.option("--ruview", metavar="URL|off", envvar="RUVIEW_SENSING_SERVER_URL", help="Its server.")
@click.option("--ruview-token", metavar="TOKEN", envvar="RUVIEW_API_TOKEN", show_envvar=True)
@click.option("--mqtt", metavar="URL|off", envvar="RUVIEW_MQTT_URL", help="RuView's broker.")
@click.option("--home-assistant", metavar="URL|off", help="For its motion and door sensors.")
@click.option("--home-assistant-token", metavar="TOKEN", envvar="HASS_TOKEN", show_envvar=True)
@click.option("--sensor", "sensors", multiple=True, metavar="ENTITY=KIND", help="Repeatable.")
@click.option("--room", "rooms", multiple=True, metavar="NAME=SENSOR,...", help="Repeatable.")
@click.option("--walk/--pick", default=None, help="How to find each room's sensors.")
@click.option(
    "--listen", "listen_s", type=DURATION, default="10", help="For each look.  [default: 10s]"
)
@click.option("--rule", "rules", type=_RULES, multiple=True, help="Repeatable.")
@click.option("--time-zone", metavar="ZONE", help="[default: this machine's]")
@click.option("--ntfy", metavar="URL|off", help="A topic, or a server on which to make one up.")
@click.option("--public-url", metavar="URL|off", help="Where phones reach this machine.")
@click.option("--dashboard", metavar="AGENT|off", help="Who gets a sign-in.  [default: dashboard]")
@click.option("--drill/--no-drill", default=None, help="Send a marked test alert.")
@click.option("--force", is_flag=True, help="Replace config.toml, and keep it as config.toml.old.")
@click.option("--yes", "-y", is_flag=True, help="Ask nothing: take the default for the rest.")
def init(**flags: Any) -> None:
    """Find the sensors, name the rooms, set up alerts and a sign-in, and write config.toml.

    It asks for whatever no flag has answered. It exits with 1 if the drill fails.
    """
    from ruview_actors.cli.alerts import run_drill
    from ruview_actors.cli.first_run.interview import Flags, Interview

    home, interview = Home.locate(os.environ), Interview(Flags(**flags))
    draft, replace = interview.draft, flags["force"]
    if home.config_file.exists() and not replace:
        replace = interview.confirm(f"{home.config_file} exists. Replace it?", default=False)
        if not replace:
            raise SetupError(f"{home.config_file} is left as it is; --force replaces it.")
    interview.ruview()
    interview.broker()
    interview.home_assistant()
    interview.rooms()
    interview.rules()
    interview.time_zone()
    interview.ntfy()
    agent = interview.dashboard()
    _write(home, draft.text().encode(), replace=replace)
    click.echo(f"\nWrote {home.config_file}.")
    settings = load_settings(os.environ)

    if agent:
        url = draft.public_url or f"http://127.0.0.1:{settings.config.http.port}"
        _sign_in(agent, url, for_phone=bool(draft.public_url))
    works = True
    if draft.ntfy:
        _show(
            "\nIn the ntfy app, subscribe to this topic. Keep it secret:", draft.ntfy, as_code=True
        )
        if interview.confirm("Have you subscribed, and shall a drill go out now?", flags["drill"]):
            works = run_drill(settings, ask=not flags["yes"])
    else:
        click.echo("\nNobody will be told of an alarm until config.toml has an [[alerts]] rule.")
    click.echo("\nNext, start it with `ruview-actors serve`, or restart it if it runs.")
    raise SystemExit(0 if works else 1)


def _write(home: Home, content: bytes, *, replace: bool) -> None:
    """The file is tried out first, so a refused answer leaves the old one in place."""
    with tempfile.TemporaryDirectory() as trial:
        Home.at(Path(trial)).config_file.write_bytes(content)
        try:
            load_settings({"RUVIEW_HOME": trial})
        except SetupError as error:
            raise SetupError(f"nothing is written: {str(error).partition(': ')[2]}") from None
    home.create()
    path, draft = home.config_file, home.config_file.with_suffix(".toml.new")
    try:
        if replace and path.exists():
            with create_private(path.with_suffix(".toml.old"), replace=True) as old:
                old.write(earlier := path.read_bytes())
            content = with_database_of(earlier, content)
        with create_private(draft if replace else path, replace=replace) as file:
            file.write(content)
        if replace:
            draft.replace(path)
    except OSError as error:
        raise SetupError(f"cannot write {path}: {error.strerror}") from None


def _sign_in(agent: str, url: str, *, for_phone: bool) -> None:
    grant = Grant((Scope.CARER, Scope.ACKNOWLEDGE))
    change_policy(
        "policy.grant",
        f"{agent} carer acknowledge",
        lambda document: edits.grant(document, agent, grant),
    )
    link = f"{url}/#token={create_token(agent)}"
    _show("\nThis link signs in to the dashboard. It is shown only now:", link, as_code=for_phone)
    if not for_phone:
        click.echo("It works on this machine only. For a phone, see public_url in the guide.")
    elif url.startswith("http://"):
        click.echo("Plain http can be read by others on the network; the guide shows https.")
    click.echo("From now on every client over HTTP needs a token: see `ruview-actors connect`.")


def _show(title: str, link: str, *, as_code: bool) -> None:
    import segno

    click.echo(f"{title}\n  {link}")
    if as_code:
        # Half blocks keep it small, where the terminal can show them.
        is_unicode = (sys.stdout.encoding or "").lower().startswith("utf")
        segno.make_qr(link).terminal(sys.stdout, compact=is_unicode, border=2)
