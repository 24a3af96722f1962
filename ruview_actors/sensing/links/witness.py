"""What a server's WebSocket can tell a broker link about that server's MQTT messages."""

import trio

_VERDICT_S = 1.0


class Witness:
    """MQTT carries no mark of simulation, and copies one node's verdict to all the others."""

    def __init__(self) -> None:
        self.simulating = False  # kept while the link is down
        self.nodes: set[str] = set()  # those that the present connection has spoken of
        self._settled = False
        self._wanted, self._verdict = trio.Event(), trio.Event()

    def testify(self, simulating: bool) -> None:
        """The link is up, and has had the time to know."""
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

    async def consult(self) -> None:
        """MQTT has come to life, perhaps from a server that restarted into its simulator."""
        if not self._settled:
            self._wanted.set()
            with trio.move_on_after(_VERDICT_S):
                await self._verdict.wait()
