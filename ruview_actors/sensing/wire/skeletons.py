"""Upstream's `persons`, cut down to what may be passed on."""

import msgspec
from msgspec import Struct

from ruview_actors.model.readings import Keypoint, Person
from ruview_actors.sensing.observations import Skeletons
from ruview_actors.sensing.wire.values import PrivacyMark, decode, decoder_of, fraction, is_private

MAX_PERSONS = 16
MAX_KEYPOINTS = 133
_PAIRED = ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
KEYPOINT_NAMES = ("nose", *(f"{side}_{part}" for part in _PAIRED for side in ("left", "right")))
_KNOWN_NAMES = frozenset(KEYPOINT_NAMES)


class _Keypoint(Struct, gc=False):
    name: str = ""
    x: float | None = None
    y: float | None = None
    z: float | None = None
    confidence: float | None = None
    privacy_class: PrivacyMark = None


class _Person(Struct, gc=False):
    id: int = 0
    confidence: float | None = None
    keypoints: tuple[_Keypoint, ...] = ()
    zone: str | None = None
    privacy_class: PrivacyMark = None


_persons: msgspec.json.Decoder[list[_Person] | None] = decoder_of(list[_Person] | None)


def read_persons(skeletons: Skeletons) -> tuple[Person, ...]:
    """Raises Malformed."""
    return tuple(
        Person(
            person.id,
            fraction(person.confidence),
            () if skeletons.private or is_private(person.privacy_class) else _keypoints(person),
            # With a model loaded upstream still sends its tracked templates, in another zone.
            "model" if skeletons.model_loaded and person.zone == "zone_1" else "template",
        )
        for person in (decode(_persons, skeletons.persons) or ())[:MAX_PERSONS]
    )


def _keypoints(person: _Person) -> tuple[Keypoint, ...]:
    return tuple(
        [
            Keypoint(
                point.name if point.name in _KNOWN_NAMES else f"point_{index}",
                point.x,
                point.y,
                point.z,
                point.confidence and fraction(point.confidence),
            )
            for index, point in enumerate(person.keypoints[:MAX_KEYPOINTS])
            if point.x is not None
            and point.y is not None
            and (point.privacy_class is None or not is_private(point.privacy_class))
        ]
    )
