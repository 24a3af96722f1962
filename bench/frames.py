"""Frames in the shape and size of a sensing server's, from which right answers follow."""

import random
from collections.abc import Sequence
from typing import Any

from bench.clients import compact

_PAIRS = ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
_KEYPOINTS = ("nose", *(f"{side}_{part}" for part in _PAIRS for side in ("left", "right")))
_noise = random.Random(0)


def is_occupied(node: int) -> bool:
    return node % 4 != 0


def breathing_bpm(node: int) -> float:
    return 12.5 + node % 7


def heart_bpm(node: int) -> float:
    return 60.5 + node % 29


def edge_vitals(node: int, **changed: object) -> str:
    energy = _noise.uniform(2, 8)
    frame = {
        "type": "edge_vitals",
        "node_id": node,
        "presence": is_occupied(node),
        "motion": is_occupied(node),
        "fall_detected": False,
        "breathing_rate_bpm": breathing_bpm(node),
        "heartrate_bpm": heart_bpm(node),
        "n_persons": int(is_occupied(node)),
        "motion_energy": energy,
        "presence_score": energy,
        "rssi": -52,
    }
    return compact(frame | changed)


def sensing_update(
    sender: int,
    nodes: Sequence[int],
    *,
    csi: bool = True,
    breathing: float | None = None,
    nose_x: float | None = None,
) -> str:
    """What a packet from `sender` causes. The generator puts a tick and a time for `@stamp@`."""
    frame = {
        "source": "esp32",
        "nodes": [_radio(node, csi) for node in nodes],
        "features": _features(),
        "classification": _classification(is_occupied(sender)),
        "signal_field": {"grid_size": [20, 1, 20], "values": [_noise.random() for _ in range(400)]},
        "vital_signs": {
            "breathing_rate_bpm": breathing or breathing_bpm(sender),
            "heart_rate_bpm": heart_bpm(sender),
            "breathing_confidence": 0.7,
            "heartbeat_confidence": 0.7,
            "signal_quality": _noise.uniform(0.5, 0.9),
        },
        "persons": [_person(nose_x)],
        "estimated_persons": 1,
        "node_features": [_node_features(node, _age_ms(node, sender, nodes)) for node in nodes],
    }
    return '{"type":"sensing_update",@stamp@,' + compact(frame)[1:]


def rest_routes(nodes: Sequence[int]) -> dict[str, str]:
    listed = [
        {
            "node_id": node,
            "status": "active",
            "last_seen_ms": 20,
            "rssi_dbm": -52.0,
            "motion_level": _classification(is_occupied(node))["motion_level"],
            "person_count": int(is_occupied(node)),
        }
        for node in nodes
    ]
    bodies = {
        "/health": {"status": "ok", "source": "esp32", "tick": 1, "clients": 1},
        "/api/v1/status": {"status": "ready", "source": "esp32"},
        "/api/v1/nodes": {"total": len(listed), "nodes": listed},
    }
    return {path: compact(body) for path, body in bodies.items()}


def _radio(node: int, csi: bool) -> dict[str, Any]:
    amplitude = [_noise.uniform(0, 30) for _ in range(56 if csi else 0)]
    return {
        "node_id": node,
        "rssi_dbm": -52.0,
        "position": [2.0, 0.0, 1.5],
        "amplitude": amplitude,
        "subcarrier_count": len(amplitude),
    }


def _features() -> dict[str, float]:
    varying = ("variance", "motion_band_power", "breathing_band_power", "spectral_power")
    fixed = {"mean_rssi": -52.0, "dominant_freq_hz": 0.25, "change_points": 4}
    return fixed | {name: _noise.uniform(5, 40) for name in varying}


def _classification(present: bool) -> dict[str, Any]:
    level = "present_moving" if present else "absent"
    return {"motion_level": level, "presence": present, "confidence": _noise.uniform(0.4, 0.9)}


def _age_ms(node: int, sender: int, nodes: Sequence[int]) -> int:
    """Nodes send in turn. As on the real server, an age only grows until that node sends again."""
    return 5 * ((sender - node) % (max(nodes) + 1))


def _node_features(node: int, age_ms: int) -> dict[str, Any]:
    return {
        "node_id": node,
        "features": _features(),
        "classification": _classification(is_occupied(node)),
        "rssi_dbm": -52.0,
        "last_seen_ms": age_ms,
        "frame_rate_hz": 0.0,
        "stale": False,
    }


def _person(nose_x: float | None) -> dict[str, Any]:
    keypoints = [
        {
            "name": name,
            "x": nose_x if nose_x and name == "nose" else _noise.uniform(290, 350),
            "y": 150 + 12 * place + _noise.random(),
            "z": _noise.uniform(-0.3, 0.3),
            "confidence": 0.0,
        }
        for place, name in enumerate(_KEYPOINTS)
    ]
    return {
        "id": 1,
        "confidence": 0.9,
        "keypoints": keypoints,
        "bbox": {"x": 320.0, "y": 240.0, "width": 0.6, "height": 1.0},
        "zone": "tracked",
        "position": [-2.4, 0.0, 1.2],
        "motion_score": 32.0,
    }
