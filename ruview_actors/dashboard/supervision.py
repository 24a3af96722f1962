"""The supervision tree, as an operation that only the dashboard's route offers."""

from ruview_actors.gate.call import Call
from ruview_actors.gate.declarations import Reach, tool
from ruview_actors.policy.authority import Denial
from ruview_actors.policy.scopes import Scope
from ruview_actors.tools.reading import NoArguments
from supervisors import Snapshot


@tool("dashboard.supervision", "Supervision tree", Scope.AUDIT, reach=Reach.GRANTED)
def supervision(call: Call, _: NoArguments) -> Snapshot:
    """Every actor, with its restarts and the state of its mailbox."""
    agent = call.who.agent
    if not call.services.authority.covers_every_node(agent, Scope.AUDIT):
        message = (
            "The tree names every node and server, so it needs audit for all nodes. "
            f"Ask the owner, who can run: ruview-actors policy grant {agent} audit"
        )
        call.enforce(None, Denial("not granted: audit for every node", message))
    return call.services.supervision()
