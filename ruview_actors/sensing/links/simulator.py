"""What a server's WebSocket can tell a broker link about that server's MQTT messages."""

import trio

_VERDICT_S = 2.0
_HEAD_START_S = 0.05


class SimulatorDetector:
    """Whether a server runs its simulator, and which nodes its WebSocket carries.

    MQTT has no mark of simulation, and copies one node's verdict to all the others.
    """

    def __init__(self) -> None:
        self.simulating = False  # kept while the link is down
        self.nodes: set[str] = set()  # those that the present connection has spoken of
        self._settled = False
        self._wanted, self._verdict = trio.Event(), trio.Event()

    def report(self, simulating: bool) -> None:
        """Give the verdict of a link that is up, and has had the time to know."""
        self.simulating = simulating
        if not self._settled:
            self._settled = True
            self._verdict.set()

    async def pause(self, seconds: float) -> None:
        """The link is down. Back off, but not while a broker link is waiting for a verdict."""
        self._settled = False
        self._verdict.set()
        self._wanted, self._verdict = trio.Event(), trio.Event()
        with trio.move_on_after(seconds):
            await self._wanted.wait()

    async def consult(self, node: str) -> None:
        """A node has come to life on MQTT, perhaps because the simulator has just started."""
        if self._settled:
            if not self.simulating and node not in self.nodes:
                await trio.sleep(_HEAD_START_S)  # the frame that says so may be on its way
        else:
            self._wanted.set()
            with trio.move_on_after(_VERDICT_S):
                await self._verdict.wait()
