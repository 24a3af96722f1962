"""`wait`: a gate for scripts."""

import math
import sys
import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from ruview_actors.cli.asking import DURATION, ask, with_target
from ruview_actors.cli.owner import Parsed
from ruview_actors.cli.remote.target import Target
from ruview_actors.model.errors import SetupError
from ruview_actors.model.readings import PRIMITIVE_SPELLINGS, Primitive
from ruview_actors.model.structuring import OMITTED, suggest
from ruview_actors.model.text import quoted

if TYPE_CHECKING:
    from ruview_actors.cli.remote.connection import Remote

_STATES = ("present", "absent", *(primitive.value for primitive in Primitive))
_OUTCOMES = {True: (0, "Met"), False: (1, "Timed out"), None: (2, "Unknown")}


def _state(text: str) -> str:
    word = text.strip().lower().replace("-", "_")
    if (state := str(PRIMITIVE_SPELLINGS.get(word, word))) not in _STATES:
        raise ValueError(f"{quoted(text)} is not a state, {suggest(word, _STATES)}")
    return state


def place_options(command: Callable[..., None]) -> Callable[..., None]:
    room = click.option("--room", help="The nodes of this room.  [default: every node]")
    node = click.option(
        "--node", "nodes", multiple=True, metavar="ID", help="An id or name. Repeatable."
    )
    return node(room(command))


def check_place(nodes: tuple[str, ...], room: str | None) -> None:
    if nodes and room is not None:
        raise SetupError("give --node or --room, not both.")
    if not all(node.strip() for node in nodes):
        raise SetupError("--node is empty; give a node's id or name, or leave it out for all.")
    if room is not None and room.strip() in OMITTED:
        raise SetupError("--room is empty; give a room's name, or leave it out for all.")


@click.command(epilog=f"States: {', '.join(_STATES)}.")
@click.argument(
    "state",
    type=Parsed("state", _state),
    shell_complete=lambda _, __, start: [state for state in _STATES if state.startswith(start)],
)
@place_options
@click.option(
    "--timeout", type=DURATION, help="Seconds, or like 5m; 0 looks once.  [default: none]"
)
@click.option("--for", "lasting", type=DURATION, default="0", help="STATE must last this long.")
@with_target
def wait(
    target: Target,
    state: str,
    nodes: tuple[str, ...],
    room: str | None,
    timeout: float | None,
    lasting: float,
) -> None:
    """Wait for STATE. Exits with 0 if met, 1 if timed out, and 2 if unknown or on an error.

    `absent` needs a fresh word from every node asked, and any other state from one of them.
    Stale and simulated readings count as unknown.

    \b
      ruview-actors wait present --node 1 --timeout 60 && ./start-agents
      ruview-actors wait absent --room office --for 5m
    """
    from ruview_actors.cli.progress import timed_bar
    from ruview_actors.cli.remote.choosing import warm_up
    from ruview_actors.cli.remote.conditions import Condition, Verdict, wait_until

    timeout_s = math.inf if timeout is None else timeout
    check_place(nodes, room)
    condition = Condition(state, nodes, room, target.demo)
    if lasting > timeout_s and not condition.is_presence:
        raise SetupError("--for is longer than --timeout, so it could never be met.")

    async def work(remote: "Remote") -> Verdict:
        await warm_up(remote, nodes)
        with timed_bar("", timeout_s) as show:
            was_unknown = False

            def report(verdict: Verdict) -> None:
                nonlocal was_unknown
                if verdict.met is None and timeout_s and not was_unknown:
                    print(f"Unknown for now: {verdict.why}", file=sys.stderr)
                was_unknown = verdict.met is None
                show("unknown" if was_unknown else verdict.why)

            return await wait_until(
                condition, remote, timeout_s=timeout_s, lasting_s=lasting, on_verdict=report
            )

    try:
        verdict = ask(target, work)
    except SetupError:
        raise
    except Exception:  # Python would exit with 1, which here says that the answer is known
        traceback.print_exc()
        raise SystemExit(2) from None
    status, outcome = _OUTCOMES[verdict.met]
    click.echo(f"{outcome}{' (SIMULATED)' * target.demo}: {verdict.why}", err=True)
    raise SystemExit(status)
