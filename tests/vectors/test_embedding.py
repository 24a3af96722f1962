import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from ruview_actors.vectors.embedding import BadPose, embed
from tests.vectors.poses import embedding, keypoints

POINTS = keypoints(1)


@settings(derandomize=True, database=None, deadline=None)
@given(st.integers(0, 999), st.floats(1e-3, 1e3), st.floats(-1e4, 1e4), st.permutations(range(17)))
def test_position_size_and_order_do_not_matter(seed, scale, shift, order):
    moved = keypoints(seed, scale, shift)
    found = embed([moved[index] for index in order])
    assert found == pytest.approx(embedding(seed), abs=2e-6)
    assert (len(found), max(map(abs, found))) == (34, 1)


def test_unnamed_keypoints_are_read_in_coco_order():
    assert embed([replace(point, name=None) for point in POINTS]) == embed(POINTS)


@pytest.mark.parametrize("joint", [" ", "-", ""])
def test_names_may_be_spelled_as_other_tools_do(joint):
    renamed = [replace(point, name=point.name.title().replace("_", joint)) for point in POINTS]
    assert embed(renamed[::-1]) == embed(POINTS)


def test_a_mirror_image_is_another_posture():
    assert math.dist(embed([replace(point, x=-point.x) for point in POINTS]), embed(POINTS)) > 1


def with_nose(**changes):
    return [replace(POINTS[0], **changes), *POINTS[1:]]


@pytest.mark.parametrize(
    ("points", "problem"),
    [
        (POINTS[:16], "expected the 17 COCO keypoints, got 16"),
        (with_nose(x=math.nan), "not a number"),
        (with_nose(y=math.inf), "too large"),
        ([replace(point, x=1.7e308) for point in POINTS], "too large"),
        (with_nose(name="noze"), "unknown keypoint 'noze', did you mean 'nose'"),
        (with_nose(name="left_eye"), "left_eye is given twice"),
        (with_nose(name=None), "name every keypoint"),
        (with_nose(x=0, y=0), "nose was not detected"),
        ([replace(point, x=0.1, y=0.7) for point in POINTS], "degenerate"),
        ([replace(point, x=0, y=0, confidence=1) for point in POINTS], "degenerate"),
    ],
)
def test_what_is_no_skeleton_is_refused_with_the_reason(points, problem):
    with pytest.raises(BadPose, match=problem):
        embed(points)
