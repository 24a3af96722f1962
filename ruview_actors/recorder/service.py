"""The recorder as the rest of the program sees it."""

from ruview_actors.cache.store import Cache
from ruview_actors.policy.actor import Policy
from ruview_actors.settings.resolved import Settings
from supervisors import Supervisor


class Recorder:
    def __init__(self, settings: Settings, cache: Cache, policy: Policy) -> None:
        self._settings = settings

    def child(self) -> Supervisor:
        return Supervisor("recorder", [])
