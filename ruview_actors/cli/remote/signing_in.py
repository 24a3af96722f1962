"""How to connect the clients that cannot send a fixed token, and so sign in with OAuth."""

from urllib.parse import urlsplit

from ruview_actors.cli.remote.target import local_url
from ruview_actors.model.errors import SetupError
from ruview_actors.settings.config import Http

STEPS = {
    "claude-ai": (
        "On claude.ai, open Settings > Connectors > Add custom connector, and enter the address "
        "with no client id or secret. Press Connect. It then works in the phone app too."
    ),
    "chatgpt": (
        "On chatgpt.com, turn on developer mode in the settings for apps and connectors. Create "
        "one with the address, and choose OAuth."
    ),
    "home-assistant": (
        "In Home Assistant, add the integration Model Context Protocol with the address. As its "
        "application credentials, enter the client id `home-assistant` and any secret."
    ),
}


def address_for(client: str, url: str | None, http: Http) -> str:
    """Raises SetupError if that client could not sign in there."""
    from ruview_actors.settings.addresses import is_loopback

    public = f"{http.public_url}/mcp" if http.public_url else None
    if url and public and url.lower() != public.lower():
        raise SetupError(f"clients sign in at public_url, which makes the address {public}.")
    parts = urlsplit(url := url or public or local_url(http))
    is_local = is_loopback(parts.hostname or "")
    if (client == "home-assistant") if is_local else (parts.scheme == "https"):
        return url
    raise SetupError(
        f"{client} needs a public https address. Start a tunnel, such as `tailscale funnel --bg "
        f"{http.port}` (`tailscale serve` is not public), and set public_url under [http] in "
        "config.toml to its address, or give that with --url."
    )


def instructions(client: str, url: str, http: Http, agent: str, role: str) -> str:
    origin = url.removesuffix(urlsplit(url).path)
    first = "Keep `ruview-actors serve --oauth` running"
    if not http.public_url and url != local_url(http):
        first += f', with public_url = "{origin}" under [http] in config.toml'
    return (
        f"Address: {url}\n\n1. {first}.\n2. {STEPS[client]}\n3. A page shows a code. Run:\n\n"
        f"   ruview-actors approve CODE --agent {agent} --role {role}"
    )
