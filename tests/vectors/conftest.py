import contextlib

import pytest

from ruview_actors.model.readings import Node
from ruview_actors.vectors import service
from tests.support.upstream import until
from tests.vectors.poses import frame, pose


class Agent:
    """Uses the vector tools of a bridge in this process, and plays its upstream."""

    def __init__(self, bridge):
        self.bridge = bridge
        self.cache = bridge.cache

    async def store(self, seed, node_id="1"):
        arguments = {"pose": pose(seed), "node_id": node_id}
        return (await self.bridge.call("vector.store_pose", arguments))["vector_id"]

    async def search(self, seed=0, agent="local", **options):
        arguments = {"pose": pose(seed), "k": 100, **options}
        answer = await self.bridge.call("vector.search_pose", arguments, agent=agent)
        return [match["vector_id"] for match in answer["matches"]]

    async def see(self, seed, node_id="1", timestamp_ms=1000):
        """Show a live pose, and wait until it can be found."""

        async def is_found():
            self.cache.write(frame(seed, node_id=node_id, timestamp_ms=timestamp_ms))
            return vector_id in await self.search(seed, node_id=node_id)

        vector_id = f"{node_id}:0:{timestamp_ms}"
        await until(is_found)
        return vector_id


@pytest.fixture
def opened(home, monkeypatch):
    """`async with opened() as agent`: a bridge in `home` that knows these nodes."""
    monkeypatch.setattr(service, "ROUND_S", 0.01)
    home.grant("local", "vectors")

    @contextlib.asynccontextmanager
    async def opened(nodes=("1", "2")):
        async with home.open_bridge() as bridge:
            for node_id in nodes:
                simulator = node_id.startswith("sim")
                bridge.cache.write(Node(node_id=node_id, server="", simulator=simulator))
            yield Agent(bridge)

    return opened


@pytest.fixture
def file(home):
    home.env["RUVIEW_VECTOR_DB_PATH"] = str(path := home.path / "kept" / "vectors.db")
    return path


@pytest.fixture(params=["in memory", "in a file"])
def either_way(request):
    if request.param == "in a file":
        request.getfixturevalue("file")
