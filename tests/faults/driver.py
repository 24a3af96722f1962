"""Runs the real command line, with one more task through which a test crashes actors.

    python -m tests.faults.driver CONTROL_PORT serve --port 0

The task connects to the test, and answers each line of JSON with another.
"""

import contextlib
import json
import sys
import time
from unittest import mock

import trio

import supervisors


def running_paths(snapshot, prefix=""):
    for child in snapshot.children:
        if child.running:
            yield prefix + child.name
            yield from running_paths(child, f"{prefix}{child.name}/")


def count_tasks(task):
    children = (child for nursery in task.child_nurseries for child in nursery.child_tasks)
    return 1 + sum(map(count_tasks, children))


class Commands:
    def __init__(self, tree):
        self._tree = tree

    async def paths(self):
        return list(running_paths(self._tree.snapshot()))

    async def tasks(self):
        return count_tasks(trio.lowlevel.current_root_task())

    async def crash(self, path):
        """The seconds until it runs again. None for a session, or if it was not running."""
        began = time.perf_counter()
        try:
            monitor = self._tree.monitor(path)
        except supervisors.NotRunning:
            return None
        self._tree.kill(path)
        await monitor.wait()
        if path.startswith("sessions/"):
            return None
        while path not in await self.paths():
            await trio.sleep(0.002)
        return time.perf_counter() - began


async def obey(port, tree):
    commands = Commands(tree)
    async with await trio.open_tcp_stream("127.0.0.1", port) as stream:
        async for line in stream:  # the test waits for each answer, so lines come one by one
            name, *arguments = json.loads(line)
            await stream.send_all(json.dumps(await getattr(commands, name)(*arguments)).encode())
            await stream.send_all(b"\n")


def main():
    port, open_tree = int(sys.argv.pop(1)), supervisors.open_tree

    @contextlib.asynccontextmanager
    async def open_driven_tree(*arguments, **options):
        async with open_tree(*arguments, **options) as tree, trio.open_nursery() as nursery:
            nursery.start_soon(obey, port, tree)
            yield tree
            nursery.cancel_scope.cancel()

    with mock.patch.object(supervisors, "open_tree", open_driven_tree):
        from ruview_actors.cli.main import main as command_line

        command_line()


if __name__ == "__main__":
    main()
