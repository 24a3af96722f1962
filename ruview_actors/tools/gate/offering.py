"""Which tools are listed to an agent. Each one costs a model tokens in every turn."""

import time
from collections.abc import Iterable

from ruview_actors.access.rules import Rules
from ruview_actors.access.scopes import Scope
from ruview_actors.tools.gate.declarations import Tool


def offered_to(agent: str, rules: Rules, tools: Iterable[Tool]) -> tuple[Tool, ...]:
    """An agent with a role is offered what it may use. Others see all, and can ask for more."""
    if agent not in rules.with_role:
        return tuple(tools)
    now = time.time()

    def is_of_use(tool: Tool) -> bool:
        if tool.name.startswith("subscription."):
            return rules.grants(agent, [Scope.SUBSCRIBE], None, now)
        if tool.name.startswith("policy.") and not tool.needs:
            return False  # the list itself says what is granted
        return rules.grants(agent, tool.needs, None, now)

    return tuple(filter(is_of_use, tools))
