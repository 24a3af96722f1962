"""Actors that do as they are told, and a log of what they did."""

from collections import Counter

import trio
from trio.testing import wait_all_tasks_blocked

from supervisors import Child, Ref, Supervisor, open_tree


class Boom(Exception):
    pass


class Stage:
    """An actor takes "crash", "return", seconds to sleep, or a (reply, value) to echo."""

    def __init__(self):
        self.log = []
        self.events = []
        self.refs = {}
        self.received = []
        self.failing_starts = Counter()

    def actor(self, name, *, ref=None, start_s=0, stop_s=0, **options):
        async def run(context):
            await trio.sleep(start_s)
            if self.failing_starts[name]:
                self.failing_starts[name] -= 1
                raise Boom(f"{name} cannot start")
            self.log.append(f"+{name}")
            try:
                context.started()
                await self._obey(name, context)
                await trio.sleep(stop_s)
            finally:
                self.log.append(f"-{name}")

        self.refs[name] = ref or Ref()
        return Child(name, run, ref=self.refs[name], **options)

    def actors(self, names, **options):
        return [self.actor(name, **options) for name in names]

    def open(self, *children, **options):
        return open_tree(Supervisor("root", children, **options), on_event=self.events.append)

    async def tell(self, name, message):
        """Returns the log of what followed at once."""
        before = len(self.log)
        await self.refs[name].send(message)
        await wait_all_tasks_blocked()
        return " ".join(self.log[before:])

    def paths(self, kind):
        return [event.path for event in self.events if event.kind == kind]

    async def _obey(self, name, context):
        async for message in context:
            self.received.append(message)
            match message:
                case "crash":
                    raise Boom(name)
                case "return":
                    return
                case int() | float():
                    await trio.sleep(message)
                case (reply, value):
                    reply.set(value)


def echo(value):
    return lambda reply: (reply, value)
