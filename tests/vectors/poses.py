"""Seeded skeletons and entries."""

import random

from ruview_actors.model.readings import Keypoint, Person, Poses
from ruview_actors.sensing.wire.skeletons import KEYPOINT_NAMES
from ruview_actors.vectors.embedding import embed
from ruview_actors.vectors.entry import PACKED, SUPPLIED, PoseEntry


def keypoints(seed, scale=1.0, shift=0.0):
    rng = random.Random(seed)
    return tuple(
        Keypoint(name, shift + scale * rng.uniform(0, 640), scale * rng.uniform(0, 480), None, 0.0)
        for name in KEYPOINT_NAMES
    )


def pose(seed, **placing):
    """As a tool's argument."""
    return {"keypoints": [{"name": k.name, "x": k.x, "y": k.y} for k in keypoints(seed, **placing)]}


def embedding(seed):
    return embed(keypoints(seed))


def entry(seed, node_id="1", *, origin=SUPPLIED, simulator=False):
    """Its timestamp is its seed."""
    return PoseEntry(node_id, origin, simulator, 0, seed, PACKED.pack(*embedding(seed)))


def live(seed, node_id="1", **options):
    return entry(seed, node_id, origin="template", **options)


def frame(*skeletons, node_id="1", timestamp_ms=1000, server=""):
    """A record for the cache; each skeleton is a seed or its keypoints."""
    return Poses(
        at=0,
        timestamp_ms=timestamp_ms,
        fresh_for_s=1,
        server=server,
        simulator=node_id.startswith("sim"),
        node_id=node_id,
        persons=tuple(
            Person(610, 0.9, keypoints(each) if isinstance(each, int) else each, "template")
            for each in skeletons
        ),
        confidence=0.5,
    )
