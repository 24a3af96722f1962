"""The `[history]` and `[[alerts]]` tables of config.toml."""

from enum import StrEnum
from typing import Annotated

import attrs
from msgspec import Meta

Seconds = Annotated[float, Meta(gt=0, le=3600)]


class AlertFormat(StrEnum):
    JSON = "json"
    TEXT = "text"


@attrs.frozen
class HistorySettings:
    record_vitals: bool = False
    retention_days: Annotated[float, Meta(gt=0, le=400)] = 30
    departure_hold_s: Annotated[float | None, Meta(gt=0, le=3600)] = None  # None: by the evidence
    silent_after_s: Seconds = 30


@attrs.frozen
class AlertRule:
    name: Annotated[str | None, Meta(max_length=60)] = None  # who it reaches, as others are told
    kinds: Annotated[tuple[str, ...] | None, Meta(min_length=1)] = None  # None: the usual ones
    primitives: tuple[str, ...] = ()  # none means all
    webhook: str | None = attrs.field(default=None, repr=False)
    ntfy: str | None = attrs.field(default=None, repr=False)
    apprise: str | None = attrs.field(default=None, repr=False)
    token: str | None = attrs.field(default=None, repr=False)
    mqtt_topic: str | None = None
    mqtt_url: str | None = attrs.field(default=None, repr=False)
    format: AlertFormat = AlertFormat.JSON
    repeat_s: Annotated[float, Meta(ge=1, le=86_400)] = 300
    after: str | None = None
    quiet: str | None = None
    summary_at: str | None = None
    outage_after: str = "10m"

    def __attrs_post_init__(self) -> None:
        places = (self.webhook, self.ntfy, self.apprise, self.mqtt_topic)
        if sum(place is not None for place in places) != 1:
            raise ValueError(
                "give one of webhook, ntfy, apprise and mqtt_topic; write a rule for each"
            )
        if self.mqtt_url and not self.mqtt_topic:
            raise ValueError("mqtt_url goes with mqtt_topic")
        if self.token and not (self.webhook or self.ntfy):
            raise ValueError("token goes with webhook or ntfy; put a password in the address")
        if self.format is AlertFormat.TEXT and (self.ntfy or self.apprise):
            raise ValueError("format goes with webhook or mqtt_topic")
