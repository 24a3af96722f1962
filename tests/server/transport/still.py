"""The real server on a real port, in a thread of this process, on a clock that tests move."""

import threading
from concurrent.futures import Future
from unittest import mock

import trio
import trio.testing

from ruview_actors.server.http.polling import TaskPoller, new_poller
from tests.server.transport.wire import TIMEOUT_S, Wire
from tests.support.upstream import wait_for

POLLERS = {"native": new_poller, "tasks": TaskPoller}


class StillServer:
    """No time passes for it between calls of `wait`, however loaded the machine is."""

    def __init__(self, home, poller="native"):
        self._clock, self._wires, self._stop = trio.testing.MockClock(), [], trio.Event()
        ready = Future()
        self._thread = threading.Thread(
            target=trio.run, args=(self._run, home, ready), kwargs={"clock": self._clock}
        )
        with mock.patch(
            "ruview_actors.server.http.server.new_poller", wraps=POLLERS[poller]
        ) as chosen:
            self._thread.start()
            self._token, self.port = ready.result(TIMEOUT_S)
        chosen.assert_called_once()

    async def _run(self, home, ready):
        try:
            async with home.open_server() as (self.bridge, url):
                ready.set_result((trio.lowlevel.current_trio_token(), int(url.rpartition(":")[2])))
                await self._stop.wait()
                self._clock.rate = 1
        except Exception as error:
            ready.set_exception(error)

    def connect(self, **options):
        self._wires.append(Wire(self.port, **options))
        return self._wires[-1]

    def ask(self, request):
        with Wire(self.port) as wire:
            return wire.ask(request)

    def wait(self, seconds=0):
        """Let it deal with what has been sent, and then let `seconds` pass."""

        async def pass_time():
            await trio.testing.wait_all_tasks_blocked()
            for _ in range(steps := min(20, round(seconds * 2))):
                self._clock.jump(seconds / steps)
                await trio.testing.wait_all_tasks_blocked()

        trio.from_thread.run(pass_time, trio_token=self._token)

    def wait_until_readable(self, wire):
        """For a wait that begins only after some work in a thread."""
        wait_for(lambda: self.wait(1) or wire.has_input())

    def close(self):
        for wire in self._wires:
            wire.close()
        self._token.run_sync_soon(self._stop.set)
        self._thread.join(TIMEOUT_S)
