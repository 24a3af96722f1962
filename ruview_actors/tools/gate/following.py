"""Decides whether a caller may start to follow a feed."""

import attrs

from ruview_actors.access.scopes import Scope
from ruview_actors.sessions.fan_out import Feed
from ruview_actors.sessions.follower import Terms
from ruview_actors.tools.gate.call import Call
from ruview_actors.tools.gate.declarations import Tool


def admit_follower(call: Call, feed: Feed) -> Terms:
    """Raises Refusal. A tool with no `node_id` follows the fleet if it may, else the only node."""
    authority, operation = call.authority, call.operation
    needs = tuple(dict.fromkeys((*operation.needs, Scope.SUBSCRIBE)))
    terms = Terms(call.who, operation.name, feed, needs, call.node_id, call.within)
    if denial := authority.deny(call.who, needs, call.node_id):
        call.enforce(call.node_id, denial)
    if call.node_id is not None:
        call.node()
    elif isinstance(operation, Tool):
        # A room's nodes need no `fleet`: the caller could follow each by itself.
        fleet = attrs.evolve(terms, needs=(*needs, Scope.FLEET)) if call.within.is_all else terms
        if fleet.denial(authority, None):
            terms = attrs.evolve(terms, node_id=call.targets()[0].node_id)
        else:
            terms = fleet
            # A subscription that could never deliver would pass for a quiet home.
            denials = [terms.denial(authority, node.node_id) for node in call.nodes()]
            if denials and all(denials):
                call.enforce(None, denials[0])
            if not call.within.is_all:
                call.targets()
    call.enforce(terms.node_id, terms.denial(authority, terms.node_id))
    return terms
