"""Do the policy, the settings of `serve` and the alert rules hold up?"""

import time
from collections.abc import Iterator

from ruview_actors.access.document import EVERYONE, Document
from ruview_actors.access.policy_file import read_policy
from ruview_actors.alerts.routes import routes_of
from ruview_actors.cli.diagnosis.findings import Finding, Status
from ruview_actors.cli.policy import describe_pause
from ruview_actors.model.errors import SetupError
from ruview_actors.server.http.admission import Admission, is_exposed
from ruview_actors.server.http.listening import tls_context
from ruview_actors.settings.resolved import Settings


def check_access(settings: Settings) -> Iterator[Finding]:
    try:
        document = read_policy(settings.home)
    except SetupError as error:
        fix = "Correct the file, or move it away to start again with no grants or tokens."
        if settings.home.config_url:
            fix = "Make sure that PostgreSQL answers. `policy import` replaces a broken policy."
        yield Finding("problem", "policy_broken", "policy", str(error), fix)
    else:
        yield from _check_policy(settings, document)
    http = settings.config.http
    try:
        Admission(http, http.port)
        tls_context(http)
        if http.oauth:
            from ruview_actors.server.oauth.bearers import Issuer

            Issuer(http)
    except SetupError as error:
        fix = "Correct [http] in config.toml, or the RUVIEW_ALLOWED_ variables."
        yield Finding("problem", "serve_invalid", "serve", str(error), fix)
    try:
        routes_of(settings)
    except SetupError as error:
        fix = "Correct that rule; until then neither `serve` nor `stdio` starts."
        yield Finding("problem", "alert_invalid", "alerts", str(error), fix)


def _check_policy(settings: Settings, document: Document) -> Iterator[Finding]:
    tokens = sum(len(agent.tokens) for agent in document.agents.values())
    tokens += bool(settings.bearer_token)
    if terms := document.pause_at(time.time()):
        message = f"sensing is paused {describe_pause(terms, settings.time_zone)}"
        yield Finding(
            "warning" if terms.until else "problem",
            "paused",
            "policy",
            message,
            "ruview-actors policy resume",
        )
    else:
        message = f"readable; named agents: {len(document.agents)}, tokens: {tokens}"
        yield Finding("ok", "policy_valid", "policy", message)
    grants = {EVERYONE: document.everyone} | {n: a.grants for n, a in document.agents.items()}
    now = time.time()
    if expired := [
        name for name, own in grants.items() if any((g.expiry() or now) < now for g in own)
    ]:
        message = f"grants have expired for {', '.join(expired[:12])}"
        fix = "See `ruview-actors policy show`, then grant them again or revoke them."
        yield Finding("warning", "grant_expired", "policy", message, fix)
    try:
        exposed = is_exposed(http := settings.config.http)
    except SetupError:
        return  # reported with the settings of `serve`
    if not tokens and (exposed or document.require_token):
        message = "HTTP requests need a token, and no agent has one"
        status: Status = "problem" if exposed and not (http.oauth or http.public_url) else "warning"
        yield Finding(status, "no_token", "serve", message, "ruview-actors token create AGENT")
