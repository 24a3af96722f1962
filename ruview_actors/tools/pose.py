"""Skeletons."""

from typing import Literal

from ruview_actors.access.scopes import Scope
from ruview_actors.model.readings import Node, Person, Poses
from ruview_actors.tools.gate.call import Call
from ruview_actors.tools.gate.declarations import Reach, tool
from ruview_actors.tools.gate.results import fitting
from ruview_actors.tools.reading import (
    Fresh,
    ReadArguments,
    Unknown,
    is_fresh,
    is_simulated,
    unknown,
)

# So many keypoints fit in a result whatever their figures are.
_SURELY_FITS = 180


class PoseAnswer(Fresh, kw_only=True):
    """The skeletons of the node's whole server: upstream does not say which node saw them."""

    covers: Literal["server"] = "server"
    persons: tuple[Person, ...]
    omitted: int  # skeletons that did not fit
    confidence: float | None


def pose_answer(poses: Poses, node_id: str, *, now: float, simulated: bool) -> PoseAnswer:
    persons = poses.persons
    if sum([len(person.keypoints) for person in persons]) > _SURELY_FITS:
        persons = tuple(fitting(persons, budget=32_000))
    return PoseAnswer(
        node_id=node_id,
        timestamp_ms=poses.timestamp_ms,
        age_ms=int((now - poses.at) * 1000),
        simulated=simulated,
        persons=persons,
        omitted=len(poses.persons) - len(persons),
        confidence=poses.confidence,
    )


@tool("pose.latest", "Latest poses", Scope.POSE, reach=Reach.SERVER)
def pose_latest(call: Call, node: Node, arguments: ReadArguments) -> PoseAnswer | Unknown:
    """The latest skeletons, in pixels with y downwards, for the whole server that a node is on.

    Skeletons whose `origin` is `template` are drawn, not measured: do not infer posture, a fall
    or identity from them. Their number is not a head count; ask for presence instead.
    """
    poses = call.cache.poses_of(node)
    if poses is None or not is_fresh(call, poses, arguments.max_age_ms):
        return unknown(call, node, poses, arguments.max_age_ms)
    # Other nodes' frames say nothing of the room whose own node is silent.
    silent = node.heard is None or not is_fresh(call, node.heard, arguments.max_age_ms)
    if silent and poses.node_id != node.node_id:
        return unknown(call, node, node.heard, arguments.max_age_ms)
    return pose_answer(poses, node.node_id, now=call.now, simulated=is_simulated(call, node))
