"""`run`: keeps a command running only while someone is present, or absent."""

import math
import signal
import sys
from typing import TYPE_CHECKING

import attrs
import click
import trio

from ruview_actors.cli.asking import DURATION, ask, with_target
from ruview_actors.cli.owner import Parsed
from ruview_actors.cli.remote.target import Target
from ruview_actors.cli.wait import check_place, place_options
from ruview_actors.model.errors import SetupError, ungrouped
from ruview_actors.model.text import printable, quoted

if TYPE_CHECKING:
    from ruview_actors.cli.remote.conditions import Condition, Verdict
    from ruview_actors.cli.remote.connection import Remote

STOPPED, NEVER_STARTED, CANNOT_RUN, NOT_FOUND, SIGNALLED = 75, 124, 126, 127, 128
_WATCH_S = 2.0  # each long poll is this short, so that a bridge that hangs is noticed
_REST_S = 1.0
_NOT_ON_WINDOWS = "`run` needs process groups, which Windows lacks; use it in WSL."


def _signal(text: str) -> signal.Signals:
    name = text.strip().upper().removeprefix("SIG")
    try:
        return signal.Signals(int(name)) if name.isdecimal() else signal.Signals[f"SIG{name}"]
    except (KeyError, ValueError):
        raise ValueError(f"{quoted(text)} is not a signal; write it like TERM or INT") from None


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--while",
    "state",
    type=click.Choice(["absent", "present"], case_sensitive=False),
    required=True,
    help="The state in which COMMAND may run.",
)
@place_options
@click.option("--for", "lasting", type=DURATION, default="0", help="Start once it has lasted this.")
@click.option("--timeout", type=DURATION, help="Give up waiting after this.  [default: never]")
@click.option(
    "--signal",
    "first_signal",
    type=Parsed("signal", _signal),
    default="TERM",
    show_default=True,
    help="Asks COMMAND to stop.",
)
@click.option(
    "--grace", type=DURATION, default="0.5", show_default=True, help="Then it is killed after this."
)
@click.option("--restart", is_flag=True, help="Start it again whenever the state is back.")
@click.argument("command", nargs=-1, required=True)
@with_target
def run(
    target: Target,
    state: str,
    nodes: tuple[str, ...],
    room: str | None,
    lasting: float,
    timeout: float | None,
    first_signal: signal.Signals,
    grace: float,
    restart: bool,
    command: tuple[str, ...],
) -> None:
    """Start COMMAND when the state holds, and stop it when that ends or turns unknown.

    Exits with COMMAND's status, with 75 if it was stopped, and with 124 at the timeout.

    \b
      ruview-actors run --while absent --room office --for 5m -- ./train.sh
    """
    from ruview_actors.cli.remote.conditions import Condition

    check_place(nodes, room)
    condition = Condition(state, nodes, room, target.demo)
    timeout_s = math.inf if timeout is None else timeout
    gate = _JobGate(command, condition, lasting, timeout_s, first_signal, grace, restart)
    raise SystemExit(ask(target, gate.run))


@attrs.define
class _JobGate:
    command: tuple[str, ...]
    condition: "Condition"
    lasting_s: float
    timeout_s: float
    first_signal: signal.Signals
    grace_s: float
    restart: bool
    _said: str = ""

    async def run(self, remote: "Remote") -> int:
        """Returns the exit status."""
        if sys.platform == "win32":
            raise SetupError(_NOT_ON_WINDOWS)
        else:
            status = STOPPED
            endings = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
            heeded = [each for each in endings if signal.getsignal(each) != signal.SIG_IGN]

            async def stop_at_signal() -> None:
                nonlocal status
                # Ctrl-Z is not obeyed: it would suspend the watch, and not the command.
                while (number := await anext(signals)) == signal.SIGTSTP:
                    pass
                status = SIGNALLED + number
                nursery.cancel_scope.cancel()

            with trio.open_signal_receiver(*heeded, signal.SIGTSTP) as signals, ungrouped():
                async with trio.open_nursery() as nursery:
                    nursery.start_soon(stop_at_signal)
                    status = await self._rounds(remote)
                    nursery.cancel_scope.cancel()
            return status

    async def _rounds(self, remote: "Remote") -> int:
        from ruview_actors.cli.remote.choosing import warm_up

        await warm_up(remote, self.condition.nodes)
        has_run = False
        while (verdict := await self._wait(remote, has_run)).met:
            if (status := await self._run_once(remote, verdict)) is not None:
                return status
            if not self.restart:
                return STOPPED
            has_run = True
            await trio.sleep(_REST_S)
        self._say(f"Timed out: {verdict.why}")
        return STOPPED if has_run else NEVER_STARTED

    async def _wait(self, remote: "Remote", has_run: bool) -> "Verdict":
        from ruview_actors.cli.remote.conditions import Denied, Verdict, wait_until

        def report(verdict: Verdict) -> None:
            if not verdict.met:
                self._say(f"Waiting: {verdict.why}")

        deadline = trio.current_time() + self.timeout_s
        while (left_s := deadline - trio.current_time()) > 0 or not has_run:
            try:
                return await wait_until(
                    self.condition,
                    remote,
                    timeout_s=max(0, left_s),
                    lasting_s=self.lasting_s,
                    on_verdict=report,
                )
            except Denied as denied:
                if not has_run:
                    raise
                report(Verdict(None, str(denied)))  # a pause, which --restart outlasts
                await trio.sleep(_REST_S)
        return Verdict(None, "the state did not come back")

    async def _run_once(self, remote: "Remote", verdict: "Verdict") -> int | None:
        """The command's status, or None if it had to be stopped."""
        if sys.platform == "win32":
            raise SetupError(_NOT_ON_WINDOWS)
        else:
            from ruview_actors.cli.job import open_job

            status, reason = None, ""

            async def watch() -> None:
                nonlocal reason
                reason = await self._until_it_ends(remote)
                nursery.cancel_scope.cancel()

            self._say(f"Starting{' (SIMULATED)' * self.condition.demo}: {verdict.why}")
            try:
                job = open_job(self.command, self.first_signal, self.grace_s)
                async with job as process, trio.open_nursery() as nursery:
                    nursery.start_soon(watch)
                    code = await process.wait()
                    status = code if code >= 0 else SIGNALLED - code
                    nursery.cancel_scope.cancel()
            except OSError as error:
                self._say(f"Cannot run {quoted(self.command[0])}: {error.strerror}")
                return NOT_FOUND if isinstance(error, FileNotFoundError) else CANNOT_RUN
            if status is None:
                self._say(f"Stopped: {reason}")
            return status

    async def _until_it_ends(self, remote: "Remote") -> str:
        from ruview_actors.cli.remote.survey import Survey

        survey = Survey(remote)
        try:
            while (verdict := await self.condition.check(survey, wait_s=_WATCH_S, ends=True)).met:
                pass
        except SetupError as error:
            return str(error)
        return verdict.why

    def _say(self, line: str) -> None:
        if line != self._said:
            click.echo(printable(line), err=True)
        self._said = line
