"""Do the machines of a home on PostgreSQL act as one? Blocks."""

from collections.abc import Iterator

from ruview_actors.alerts.routes import RouteTable, routes_of
from ruview_actors.cli.diagnosis.findings import Finding
from ruview_actors.duty.claim_table import read_replicas
from ruview_actors.model.errors import SetupError
from ruview_actors.settings.resolved import Settings
from ruview_actors.storage.sql import StorageError


def check_replicas(settings: Settings) -> Iterator[Finding]:
    try:
        replicas = read_replicas(url) if (url := settings.home.data_url) else []
        own = set(RouteTable(routes_of(settings)).incident_keys) if replicas else set()
    except (StorageError, SetupError):
        return  # reported with the stores and the settings
    if others := sum(replica.rules != own for replica in replicas):
        message = f"{others} of {len(replicas)} bridges have other alert rules than this machine"
        fix = "Give every machine the same config.toml: only the rules of the one on duty are sent."
        is_split = len({replica.rules for replica in replicas}) > 1
        yield Finding(
            "problem" if is_split else "warning", "replicas_differ", "replicas", message, fix
        )
    elif replicas:
        on_duty = sum(replica.is_on_duty for replica in replicas)
        message = f"bridges that reach PostgreSQL: {len(replicas)}, on duty: {on_duty}"
        yield Finding("ok", "replicas_agree", "replicas", message)
