"""A live home for outside clients to look at."""

import itertools

from tests.support import frames
from tests.support.home import Home


class Household:
    """Someone is at each node. Node 1 also sends poses and BFLD scans; node 2 has neither."""

    def __init__(self, upstream, folder):
        self._upstream, self._folder = upstream, folder
        self._nodes = [1, 2]
        self._homes = itertools.count()
        upstream.stream(self._frames, every_s=0.2)

    def home(self, *agents):
        """A new home that hears this household, and grants `agents` everything."""
        home = Home(self._folder / f"home-{next(self._homes)}")
        home.env["RUVIEW_SENSING_SERVER_URL"] = self._upstream.url
        for agent in agents:
            home.grant(agent, "all", "audit")
        return home

    def new_node(self):
        """A node with no history, since falls close together at one node count as one."""
        self._nodes = [*self._nodes, self._nodes[-1] + 1]
        self._upstream.send(frames.edge_vitals(self._nodes[-1]))
        return str(self._nodes[-1])

    def fall(self, node_id):
        self._upstream.send(frames.edge_vitals(int(node_id), fall_detected=True))

    def _frames(self):
        return [
            frames.sensing_update(1),
            frames.bfld_update("1"),
            *map(frames.edge_vitals, self._nodes),
        ]
