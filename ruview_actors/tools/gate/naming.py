"""What a `node_id` means when it is the name of a node or a room."""

from typing import Any

import attrs
from msgspec import Struct, structs

from ruview_actors.model.nodes import ALL_NODES, NodeFilter
from ruview_actors.model.text import first_of
from ruview_actors.settings.layout import Layout
from ruview_actors.tools.gate.declarations import Operation, Reach, Tool


class Question(Struct, frozen=True, gc=False):
    """An operation with its arguments checked."""

    operation: Operation
    arguments: Any
    node_id: str | None  # the `node_id` argument; an id once `resolved`
    problem: str | None = None  # with the arguments
    within: NodeFilter = ALL_NODES  # the nodes of the room that it named


def resolved(question: Question, spelled: str, layout: Layout, visible: NodeFilter) -> Question:
    """The name of what is not `visible` means nothing, and so is refused like any unknown id."""
    node_id, room = layout.node_id(spelled), layout.room_meant(spelled)
    if room is None:
        return structs.replace(question, node_id=node_id if node_id in visible else spelled.strip())
    operation, arguments, nodes = question.operation, question.arguments, layout.rooms[room].nodes
    if not (known := visible.among(nodes)):
        return question
    if getattr(arguments, "room", "") is None:
        return Question(operation, attrs.evolve(arguments, node_id=None, room=room), None)
    if len(nodes) == 1:
        return structs.replace(question, node_id=nodes[0])
    is_optional = attrs.fields(operation.arguments).node_id.default is None
    takes_several = operation.per_node or (is_optional and operation.reach is Reach.GRANTED)
    if isinstance(operation, Tool) and takes_several:
        return structs.replace(question, node_id=None, within=NodeFilter(frozenset(nodes)))
    return structs.replace(
        question, problem=f"This is about one node. In {room}, choose from: {first_of(known)}."
    )
