"""The `[home_assistant]` table of config.toml."""

import re
from collections.abc import Mapping

import attrs

from ruview_actors.model.text import trimmed
from ruview_actors.settings.addresses import HTTP_SCHEMES, split_url
from ruview_actors.settings.sensors import SensorEntry

# The start of the id of each entity that we publish.
OWN_ENTITIES = "ruview_actors"


def _base_url(spelled: str | None) -> str | None:
    if spelled is None:
        return None
    parts = split_url(spelled, "http")
    if parts.scheme not in HTTP_SCHEMES or parts.username:
        raise ValueError("write url like http://homeassistant.local:8123, and the token apart")
    # It is always served from the root, so a path is only the page that was open in the browser.
    return f"{HTTP_SCHEMES[parts.scheme]}://{parts.netloc}"


@attrs.frozen
class HomeAssistant:
    url: str | None = attrs.field(default=None, converter=_base_url)
    token: str | None = attrs.field(default=None, converter=trimmed, repr=False)
    publish: bool = False
    broker: str = ""  # where to publish: one of [brokers], or by default [mqtt]
    home: str = ""  # tells this home's entities from another's in the same Home Assistant

    def __attrs_post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9]{0,32}", self.home):
            raise ValueError("home must be one word of up to 32 letters and digits")
        if self.url and not self.token:
            raise ValueError(
                "token is missing; make a long-lived access token in your Home Assistant profile"
            )

    @property
    def device_id(self) -> str:
        return f"{OWN_ENTITIES}_{self.home.lower()}".rstrip("_")

    @property
    def device_name(self) -> str:
        return f"RuView {self.home}".strip()

    def check(self, sensors: Mapping[str, SensorEntry]) -> None:
        for name, sensor in sensors.items():
            if sensor.entity.partition(".")[2].startswith(f"{OWN_ENTITIES}_"):
                raise ValueError(
                    f"sensor {name} is an entity that this program publishes; choose a real sensor"
                )
