"""Turns a skeleton into 34 numbers that depend on its posture alone."""

import math
import re
from collections.abc import Sequence
from typing import Protocol

from ruview_actors.model.structuring import suggest
from ruview_actors.model.text import quoted
from ruview_actors.sensing.wire.skeletons import KEYPOINT_NAMES

DIMENSIONS = 2 * len(KEYPOINT_NAMES)

# Six decimals survive JSON and float32 alike, so a returned embedding finds its pose exactly.
_STEPS = 1e6
_SMALLEST_RELATIVE_SIZE = 1e-9
_BY_LETTERS = {name.replace("_", ""): name for name in KEYPOINT_NAMES}


class BadPose(ValueError):
    """The keypoints are not a skeleton; the text says why."""


class Point(Protocol):
    @property
    def name(self) -> str | None: ...
    @property
    def x(self) -> float: ...
    @property
    def y(self) -> float: ...
    @property
    def confidence(self) -> float | None: ...


def embed(keypoints: Sequence[Point]) -> list[float]:
    """x and y of each keypoint in COCO order, centred on their mean and scaled into [-1, 1]."""
    points = _in_coco_order(keypoints)
    for name, point in zip(KEYPOINT_NAMES, points, strict=True):
        # COCO's mark for a missing keypoint. Upstream gives confidence 0 to real ones too.
        if point.confidence == 0 and point.x == point.y == 0:
            raise BadPose(f"{name} was not detected (0, 0 with confidence 0); all 17 are needed")
    centre_x = sum([point.x for point in points]) / len(points)
    centre_y = sum([point.y for point in points]) / len(points)
    offsets = [offset for point in points for offset in (point.x - centre_x, point.y - centre_y)]
    if not math.isfinite(sum(offsets)):
        raise BadPose("a coordinate is too large, or not a number")
    size = max(map(abs, offsets))
    if size <= _SMALLEST_RELATIVE_SIZE * max(abs(centre_x), abs(centre_y)):
        raise BadPose("the skeleton is degenerate: all of its keypoints are in one place")
    return [round(offset / size * _STEPS) / _STEPS for offset in offsets]


def _in_coco_order(keypoints: Sequence[Point]) -> Sequence[Point]:
    if len(keypoints) != len(KEYPOINT_NAMES):
        raise BadPose(f"expected the 17 COCO keypoints, got {len(keypoints)}")
    names = tuple([point.name for point in keypoints])
    if names == KEYPOINT_NAMES or not any(names):
        return keypoints
    by_name: dict[str, Point] = {}
    for point in keypoints:
        if not point.name:
            raise BadPose("name every keypoint, or name none and give them in COCO order")
        name = _BY_LETTERS.get(re.sub(r"[\s_-]", "", point.name).lower())
        if name is None:
            hint = suggest(point.name, KEYPOINT_NAMES)
            raise BadPose(f"unknown keypoint {quoted(point.name)}, {hint}")
        if name in by_name:
            raise BadPose(f"the keypoint {name} is given twice")
        by_name[name] = point
    return [by_name[name] for name in KEYPOINT_NAMES]
