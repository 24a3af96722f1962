"""The vector actor."""

import trio

from ruview_actors.cache.store import Cache
from ruview_actors.policy.actor import Policy
from ruview_actors.settings.resolved import Settings
from supervisors import Child, Context


class Vectors:
    def __init__(self, settings: Settings, cache: Cache, policy: Policy) -> None:
        self._settings = settings
        self._cache = cache
        self._policy = policy

    def child(self) -> Child:
        return Child("vector", self._run)

    async def _run(self, context: Context[None]) -> None:
        context.started()
        await trio.sleep_forever()
