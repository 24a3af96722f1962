"""The resident's switches."""

from collections.abc import Callable
from functools import partial
from typing import Annotated

import attrs
from msgspec import Meta, Struct

from ruview_actors.access import edits
from ruview_actors.access.document import Document
from ruview_actors.access.scopes import Scope
from ruview_actors.access.switches import Switch
from ruview_actors.model.errors import Code, Refusal, SetupError
from ruview_actors.tools.gate.call import Call
from ruview_actors.tools.gate.declarations import Reach, tool


@attrs.define(kw_only=True)
class PauseArguments:
    for_s: Annotated[float, Meta(gt=0, le=7 * 86_400)] = 7200
    keep_falls: Annotated[bool, Meta(description="Still record and alert falls.")] = False


@attrs.define(kw_only=True)
class ResumeArguments:
    pass


@attrs.define(kw_only=True)
class AwayArguments:
    for_s: Annotated[float | None, Meta(gt=0, le=366 * 86_400)] = None
    end: bool = False


class Switches(Struct, kw_only=True):
    paused: bool
    paused_until_ms: int | None
    keep_falls: bool
    away: bool
    away_until_ms: int | None


@tool("policy.pause", "Pause sensing", Scope.PAUSE, reach=Reach.GRANTED, read_only=False)
async def policy_pause(call: Call, arguments: PauseArguments) -> Switches:
    """Stop all answers, recording and alerts for a while. Only when the resident asks."""
    terms = Switch.from_now(arguments.for_s, keep_falls=arguments.keep_falls)
    return await _switch(call, partial(edits.pause, terms=terms))


@tool("policy.resume", "End a pause", Scope.PAUSE, reach=Reach.GRANTED, read_only=False)
async def policy_resume(call: Call, arguments: ResumeArguments) -> Switches:
    """End a pause early."""
    return await _switch(call, partial(edits.pause, terms=None))


@tool("home.away", "Mark as away", Scope.PAUSE, reach=Reach.GRANTED, read_only=False)
async def home_away(call: Call, arguments: AwayArguments) -> Switches:
    """Say that the resident is away, so that an empty home raises no incident. It ends after
    `for_s`, with `end`, or when someone is sensed again.
    """
    if arguments.end and arguments.for_s:
        raise Refusal(Code.INVALID_PARAMS, "Give for_s or end, not both.")
    away = None if arguments.end else Switch.from_now(arguments.for_s)
    return await _switch(call, partial(attrs.evolve, away=away))


async def _switch(call: Call, edit: Callable[[Document], Document]) -> Switches:
    if not call.granted().is_all:
        message = "A switch acts on the whole home, so it needs a pause grant that names no node."
        raise Refusal(Code.POLICY_DENIED, message)
    home = call.settings.home
    if call.settings.demo and home.config_dir != home.data_dir:
        message = "A replay shares the real home's policy, so it does not work the switches."
        raise Refusal(Code.POLICY_DENIED, message)
    policy = call.authority.policy
    try:
        await policy.change(edit)
    except SetupError:  # its text names paths, and may quote the file
        message = "The policy could not be changed. The owner can run `ruview-actors doctor`."
        raise Refusal(Code.STORAGE_UNAVAILABLE, message) from None
    await call.household.checkpoint()  # it is the household that ends `away` on sensing someone
    rules, care = policy.rules, call.snapshot().care
    return Switches(
        paused=rules.paused,
        paused_until_ms=rules.pause.until_ms if rules.pause else None,
        keep_falls=rules.keep_falls,
        away=care.away,
        away_until_ms=care.away_until_ms,
    )
