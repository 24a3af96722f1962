"""The demo's day in upstream's wire format."""

import math
from typing import Any

from ruview_actors.demo.firmware import Firmware
from ruview_actors.demo.script import BATHROOM, BEDROOM, KITCHEN, LIVING_ROOM, Scene, scene_at
from ruview_actors.sensing.wire.skeletons import KEYPOINT_NAMES

Json = dict[str, Any]

BEAT_S = 0.5
_NODES = (LIVING_ROOM, BEDROOM, BATHROOM)
_ZONES = {LIVING_ROOM: "living_room", BEDROOM: "bedroom", BATHROOM: "bathroom"}
# Pixels from the body's axis and from the top, for the nose and then each pair of keypoints.
_STANDING = (
    (0, 150),
    (7, 143),
    (14, 147),
    (30, 185),
    (42, 228),
    (46, 268),
    (19, 270),
    (21, 330),
    (22, 390),
)


def frames_at(beat: int, unix_s: float) -> list[Json]:
    """What the nodes send on one beat: edge vitals, the update they trigger, and BFLD."""
    scene, since_s = scene_at(beat * BEAT_S)
    frames = []
    for index, node in enumerate(_NODES):
        vitals = _edge_vitals(node, scene, beat, fell=scene.falls and since_s < BEAT_S)
        tick = beat * len(_NODES) + index + 1
        frames += [vitals, _update(vitals, scene, tick, unix_s), _bfld(vitals, unix_s)]
    # Its bursts are as much closer together as the demo's hold is shorter.
    burst = scene.node == KITCHEN and beat % 3 == 0
    return [*frames, Firmware(KITCHEN, seed=beat).packet(burst=burst)]


def _edge_vitals(node: int, scene: Scene, beat: int, *, fell: bool) -> Json:
    here, sway = scene.node == node, math.sin(beat / 3 + node)
    energy = round((6 + 2 * sway if scene.moving else 0.4) if here else 0.004, 3)
    return {
        "type": "edge_vitals",
        "node_id": node,
        "presence": here,
        "motion": here and scene.moving,
        "fall_detected": here and fell,
        "breathing_rate_bpm": round(scene.breathing_bpm + 0.6 * sway, 2) if here else 0.0,
        "heartrate_bpm": round(scene.heart_bpm + 2 * sway, 2) if here else 0.0,
        "n_persons": scene.persons if here else 0,
        "motion_energy": energy,
        "presence_score": energy,
        "rssi": round(-44 - 6 * node + 2 * sway),
    }


def _update(vitals: Json, scene: Scene, tick: int, unix_s: float) -> Json:
    still = "present_still" if vitals["presence"] else "absent"
    energy = vitals["motion_energy"]
    return {
        "type": "sensing_update",
        "timestamp": unix_s,
        "source": "esp32",
        "tick": tick,
        "nodes": [{"node_id": n, "amplitude": [], "subcarrier_count": 0} for n in _NODES],
        "classification": {
            "motion_level": "present_moving" if vitals["motion"] else still,
            "presence": vitals["presence"],
            "confidence": energy,
        },
        "persons": [_person(n, scene, unix_s) for n in range(scene.persons if scene.node else 0)],
        "node_features": [
            {
                "node_id": node,
                "features": dict.fromkeys(
                    ("variance", "motion_band_power", "spectral_power"), energy
                ),
                "classification": {"motion_level": "absent", "presence": False, "confidence": 0.0},
                "last_seen_ms": 0 if node == vitals["node_id"] else int(BEAT_S * 1000),
                "stale": False,
            }
            for node in _NODES
        ],
    }


def _person(number: int, scene: Scene, unix_s: float) -> Json:
    sway = math.sin(unix_s * 2) * (8 if scene.moving else 1)
    keypoints = []
    for index, name in enumerate(KEYPOINT_NAMES):
        offset, height = _STANDING[(index + 1) // 2]
        x, y = offset * (-1 if index % 2 else 1) + sway * (390 - height) / 240, float(height)
        if scene.posture == "sitting":
            x, y = (x, y + 55) if height <= 270 else (x + 55, y)
        elif scene.posture == "lying":
            x, y = y - 270, 370 + x / 2
        x += 320 + 130 * number
        keypoints.append(
            {"name": name, "x": round(x, 1), "y": round(y, 1), "z": 0.0, "confidence": 0.8}
        )
    return {"id": number + 1, "confidence": 0.9, "keypoints": keypoints, "zone": "tracked"}


def _bfld(vitals: Json, unix_s: float) -> Json:
    node = vitals["node_id"]
    event = {
        "type": "bfld_update",
        "node_id": str(node),
        "timestamp_ns": int(unix_s * 1e9),
        "presence": vitals["presence"],
        "motion": round(min(vitals["motion_energy"] / 10, 1), 3),
        "person_count": vitals["n_persons"],
        "confidence": 0.9,
        "zone_id": _ZONES[node],
        "privacy_class": "restricted",
    }
    if node != BATHROOM:
        risk = round(0.05 + 0.12 * vitals["n_persons"], 2)
        event |= {"privacy_class": "anonymous", "identity_risk_score": risk}
    return event
