"""The `[history]` and `[[alerts]]` tables of config.toml."""

from enum import StrEnum
from typing import Annotated

import attrs
from msgspec import Meta

from ruview_actors.model.events import INCIDENTS, EventKind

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
    kinds: Annotated[tuple[EventKind, ...], Meta(min_length=1)] = (
        *INCIDENTS,
        EventKind.SENSOR_FAULT,
    )
    primitives: tuple[str, ...] = ()  # none means all
    webhook: str | None = attrs.field(default=None, repr=False)
    token: str | None = attrs.field(default=None, repr=False)
    mqtt_topic: str | None = None
    mqtt_url: str | None = attrs.field(default=None, repr=False)
    format: AlertFormat = AlertFormat.JSON
    repeat_s: Annotated[float, Meta(ge=1, le=86_400)] = 300

    def __attrs_post_init__(self) -> None:
        if (self.webhook is None) == (self.mqtt_topic is None):
            raise ValueError("give either webhook or mqtt_topic; write two rules to use both")
        if self.webhook and self.mqtt_url:
            raise ValueError("mqtt_url goes with mqtt_topic, not with webhook")
        if self.mqtt_topic and self.token:
            raise ValueError("token goes with webhook; put a broker's password in mqtt_url")
        if self.primitives and EventKind.PRIMITIVE not in self.kinds:
            raise ValueError('primitives has no effect until kinds includes "primitive"')
