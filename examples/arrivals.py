"""A supervised actor that appends each arrival to arrivals.log, beside config.toml.

List it as `[plugins] modules = ["arrivals"]`, and run `ruview-actors policy grant arrivals events`.
"""

import trio

from ruview_actors import Bridge
from supervisors import Child, Context


def arrival_log(bridge: Bridge) -> Child:
    async def run(context: Context[None]) -> None:
        path = bridge.settings.home.config_dir / "arrivals.log"
        await trio.Path(path).touch(mode=0o600)
        with bridge.events(agent="arrivals") as events:
            context.started()
            async for event in events:
                if event.kind == "arrived" and not event.simulated:
                    async with await trio.open_file(path, "a", encoding="utf-8") as log:
                        await log.write(f"{event.time} {event.room}\n")

    return Child("arrivals", run)


children = [arrival_log]
