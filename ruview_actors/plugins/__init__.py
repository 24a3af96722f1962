"""The owner's own tools and actors."""

from ruview_actors.plugins.caller import Caller, tool
from ruview_actors.plugins.following import following_events
from ruview_actors.plugins.hosting import Actor, Plugins

__all__ = ["Actor", "Caller", "Plugins", "following_events", "tool"]
