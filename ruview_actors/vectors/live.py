"""Chooses the few live poses that are worth keeping."""

import math
from array import array
from collections import defaultdict, deque
from itertools import islice

from ruview_actors.model.readings import Poses
from ruview_actors.sensing.cache import Record
from ruview_actors.vectors.embedding import BadPose, embed
from ruview_actors.vectors.entry import PACKED, PoseEntry

NODES_PER_ROUND = 16
PERSONS_PER_FRAME = 8
REMEMBERED_PER_NODE = 32
MIN_CHANGE = 0.1  # about 2 cm at every joint of a standing adult


class LivePoses:
    """Holds each node's newest frame until a round takes it. Nodes take turns."""

    def __init__(self) -> None:
        self._newest: dict[str, Poses] = {}
        self._recent: defaultdict[str, deque[array[float]]] = defaultdict(
            lambda: deque(maxlen=REMEMBERED_PER_NODE)
        )

    def notice(self, _: Record | None, poses: Record) -> None:
        """The cache's listener. It runs at every frame, so it only notes the record."""
        if isinstance(poses, Poses) and poses.persons:
            self._newest[poses.node_id] = poses

    def round(self) -> list[str]:
        """The nodes whose turn it is."""
        return list(islice(self._newest, NODES_PER_ROUND))

    def take(self, node_id: str) -> list[PoseEntry]:
        """The postures in the node's newest frame that are unlike its recent ones."""
        poses = self._newest.pop(node_id)
        recent = self._recent[node_id]
        entries = []
        for index, person in enumerate(poses.persons[:PERSONS_PER_FRAME]):
            try:
                embedding = tuple(embed(person.keypoints))
            except BadPose:
                continue
            if all(math.dist(embedding, other) >= MIN_CHANGE for other in recent):
                recent.appendleft(array("f", embedding))
                packed = PACKED.pack(*embedding)
                entries.append(
                    PoseEntry(
                        node_id, person.origin, poses.simulator, index, poses.timestamp_ms, packed
                    )
                )
        return entries

    def forget(self) -> None:
        self._newest.clear()
        self._recent.clear()
