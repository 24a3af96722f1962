"""Store a pose, and find poses like it."""

from functools import partial
from typing import Annotated

import attrs
from msgspec import Meta, Struct

from ruview_actors.access.scopes import Scope
from ruview_actors.model.errors import Code, Refusal
from ruview_actors.model.times import now_ms
from ruview_actors.tools.gate.call import Call
from ruview_actors.tools.gate.declarations import Reach, tool
from ruview_actors.tools.reading import NodeName, OptionalNodeName
from ruview_actors.vectors.collection import Collection
from ruview_actors.vectors.embedding import DIMENSIONS, BadPose, embed
from ruview_actors.vectors.entry import PACKED, SUPPLIED, PoseEntry, View
from ruview_actors.vectors.service import Vectors

MAX_MATCHES = 100
_FIRST_PRIVATE_CLASS = 2
# What else upstream says of a person. None of it bears on the posture.
_UPSTREAM_EXTRAS = frozenset({"bbox", "zone", "position", "motion_score", "pose"})

PrivacyClass = Annotated[int | None, Meta(ge=0, description="2 or more is refused as private")]


@attrs.define(kw_only=True)
class PoseKeypoint:
    name: Annotated[str | None, Meta(max_length=80, description="Such as left_wrist")] = None
    x: float
    y: float
    z: float | None = None
    confidence: float | None = None
    privacy_class: PrivacyClass = None

    @staticmethod
    def reshape(value: object) -> object:
        """`[x, y]` is a keypoint too, and so is COCO's `[x, y, visibility]`."""
        if isinstance(value, list) and len(value) in (2, 3):
            return dict(zip(("x", "y", "confidence"), value, strict=False))
        return value


@attrs.define(kw_only=True)
class Pose:
    keypoints: Annotated[
        list[PoseKeypoint],
        Meta(
            min_length=17,
            max_length=17,
            description="The 17 COCO keypoints: all named, in any order, or unnamed in COCO order",
        ),
    ]
    id: int | None = None
    confidence: float | None = None
    origin: Annotated[str | None, Meta(max_length=80)] = None
    privacy_class: PrivacyClass = None

    @staticmethod
    def reshape(value: object) -> object:
        """A bare list of keypoints is a pose too, and so is upstream's record of a person."""
        if isinstance(value, dict):
            return {name: item for name, item in value.items() if name not in _UPSTREAM_EXTRAS}
        return {"keypoints": value} if isinstance(value, list) else value


_POSE = "A skeleton in pixel or unit coordinates, such as one of pose.latest's `persons`"


@attrs.define(kw_only=True)
class StoreArguments:
    pose: Annotated[Pose, Meta(description=_POSE)]
    node_id: NodeName


@attrs.define(kw_only=True)
class SearchArguments:
    query_embedding: Annotated[
        list[float] | None,
        Meta(
            min_length=DIMENSIONS,
            max_length=DIMENSIONS,
            description="34 numbers in [-1, 1], as store_pose returns. Give this or `pose`.",
        ),
    ] = None
    pose: Annotated[Pose | None, Meta(description=_POSE)] = None
    k: Annotated[int, Meta(ge=1, le=MAX_MATCHES, description="How many matches to return")] = 10
    node_id: OptionalNodeName = None


class StoredPose(Struct, gc=False):
    vector_id: str
    embedding: list[float]
    simulated: bool


class PoseMatch(Struct, gc=False):
    vector_id: str
    node_id: str
    distance: float
    timestamp_ms: int
    origin: str


class PoseMatches(Struct, gc=False):
    matches: list[PoseMatch]
    simulated: bool


@tool("vector.store_pose", "Store a pose", Scope.VECTORS, reach=Reach.GRANTED, read_only=False)
async def store_pose(call: Call, arguments: StoreArguments, *, vectors: Vectors) -> StoredPose:
    """Keep a pose under a node, so that search_pose can find it. It stays until the owner purges.

    Position and size do not matter. Storing the same posture again gives the same `vector_id`.
    """
    embedding = _embedding_of(arguments.pose)
    node_id = call.node_id or ""
    simulator = _is_simulator(call, await vectors.collection())
    _check_still_allowed(call)
    entry = PoseEntry(node_id, SUPPLIED, simulator, 0, now_ms(), PACKED.pack(*embedding))
    await vectors.store(entry)
    return StoredPose(entry.vector_id, embedding, simulator or call.settings.demo)


@tool("vector.search_pose", "Search for similar poses", Scope.VECTORS, reach=Reach.GRANTED)
async def search_pose(call: Call, arguments: SearchArguments, *, vectors: Vectors) -> PoseMatches:
    """The stored and live poses nearest to a pose or an embedding, at one node or all granted.

    `distance` is 0 for the same posture, and about 0.1 for 2 cm at every joint. This finds
    similar postures, never who someone is. A match whose `origin` is `template` was drawn by
    RuView from one standing figure, and is no evidence of how anyone really stood.
    """
    view, found = await vectors.search(_query_of(arguments), arguments.k, partial(_view, call))
    _check_still_allowed(call)
    sources = {(pose.node_id, pose.supplied) for _, pose in found}
    withdrawn = {source for source in sources if not _is_granted(call, *source)}
    matches = [
        PoseMatch(pose.vector_id, pose.node_id, round(distance, 6), pose.timestamp_ms, pose.origin)
        for distance, pose in found
        if not withdrawn or (pose.node_id, pose.supplied) not in withdrawn
    ]
    return PoseMatches(matches, view.simulator or call.settings.demo)


def _query_of(arguments: SearchArguments) -> list[float]:
    query = arguments.query_embedding
    if arguments.pose is not None and query is None:
        return _embedding_of(arguments.pose)
    if arguments.pose is not None or query is None:
        raise _bad("give either query_embedding or pose, and not both")
    if max(map(abs, query)) > 1:
        raise _bad("query_embedding: its numbers lie in [-1, 1]; give raw coordinates as pose")
    return query


def _embedding_of(pose: Pose) -> list[float]:
    marks = [pose.privacy_class, *(keypoint.privacy_class for keypoint in pose.keypoints)]
    if max(filter(None, marks), default=0) >= _FIRST_PRIVATE_CLASS:
        message = "Keypoints of privacy_class 2 or more are never stored or searched for."
        raise Refusal(Code.POLICY_DENIED, message)
    try:
        return embed(pose.keypoints)
    except BadPose as error:
        raise _bad(f"pose: {error}") from None


def _bad(problem: str) -> Refusal:
    return Refusal(Code.INVALID_PARAMS, f"Bad arguments: {problem}")


def _check_still_allowed(call: Call) -> None:
    """Loading a large file can take longer than a revocation does."""
    if denial := call.denial(call.node_id):
        call.enforce(call.node_id, denial)


def _is_granted(call: Call, node_id: str, supplied: bool) -> bool:
    return call.covers(node_id) if supplied else call.covers_server(node_id)


def _view(call: Call, collection: Collection) -> View:
    return View(
        simulator=_is_simulator(call, collection),
        node_id=call.node_id,
        granted=None if call.granted().is_all else partial(_is_granted, call),
    )


def _is_simulator(call: Call, collection: Collection) -> bool:
    """Whether the call is about the simulator: by name, or because there is nothing else."""
    nodes, node_id = call.cache.nodes, call.node_id
    if node_id is None:
        has_real_poses = any(collection.tables(simulator=False))
        return not has_real_poses and bool(nodes) and all(n.simulator for n in nodes.values())
    if node_id not in nodes:
        # A node that has not reported since the start is still known by its poses.
        for simulator in (False, True):
            if collection.holds(node_id, simulator=simulator):
                return simulator
    return call.node().simulator
