"""The `[home_assistant]` table of config.toml."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

import attrs

from ruview_actors.settings.sensors import SensorEntry

# The start of the id of each entity that we publish.
OWN_ENTITIES = "ruview_actors"
_SCHEMES = {"http": "http", "ws": "http", "https": "https", "wss": "https"}


def _base_url(spelled: str | None) -> str | None:
    """Errors never repeat it, as it may hold a secret."""
    if spelled is None:
        return None
    problem = ValueError("write url like http://homeassistant.local:8123, and the token apart")
    url = spelled.strip()
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        usable = parts.hostname and parts.port != 0 and parts.scheme in _SCHEMES
    except ValueError:
        raise problem from None
    if not usable or parts.username or " " in url:
        raise problem
    # It is always served from the root, so a path is only the page that was open in the browser.
    return f"{_SCHEMES[parts.scheme]}://{parts.netloc}"


def _stripped(text: str | None) -> str | None:
    return text and text.strip()


@attrs.frozen
class HomeAssistant:
    url: str | None = attrs.field(default=None, converter=_base_url)
    token: str | None = attrs.field(default=None, converter=_stripped, repr=False)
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
