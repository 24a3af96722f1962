"""Supervised Trio actors that bridge RuView WiFi sensing to AI agents over MCP."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ruview_actors.bridge import Bridge as Bridge
    from ruview_actors.bridge import open_bridge as open_bridge
    from ruview_actors.model.errors import Refusal as Refusal
    from ruview_actors.model.errors import SetupError as SetupError
    from ruview_actors.model.events import Event as Event
    from ruview_actors.plugins import Caller as Caller
    from ruview_actors.plugins import tool as tool
    from ruview_actors.sensing.client import SensingClient as SensingClient
    from ruview_actors.sensing.messages import LinkMessage as LinkMessage
    from ruview_actors.sensing.messages import Message as Message
    from ruview_actors.sensing.messages import PoseMessage as PoseMessage
    from ruview_actors.sensing.messages import ReadingMessage as ReadingMessage

__version__ = "0.2.0"

# Every command imports this package, so the API loads only when it is asked for.
_MODULES = {
    **dict.fromkeys(("Bridge", "open_bridge"), "bridge"),
    **dict.fromkeys(("Refusal", "SetupError"), "model.errors"),
    "Event": "model.events",
    **dict.fromkeys(("Caller", "tool"), "plugins"),
    "SensingClient": "sensing.client",
    **dict.fromkeys(
        ("LinkMessage", "Message", "PoseMessage", "ReadingMessage"), "sensing.messages"
    ),
}

if not TYPE_CHECKING:  # a type checker would take any misspelt name for valid
    __all__ = [*_MODULES]

    def __getattr__(name):
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__():
        return [*globals(), *_MODULES]
