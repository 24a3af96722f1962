"""Builders of upstream's messages, in its wire format. Keyword arguments replace keys."""

import itertools
import math
import time
from datetime import UTC, datetime

from ruview_actors.sensing.wire.skeletons import KEYPOINT_NAMES

_ticks = itertools.count(1)


def edge_vitals(node_id=1, **changes):
    """A node's own packet: one person, still. The quickest way to make a node fresh."""
    return {
        "type": "edge_vitals",
        "node_id": node_id,
        "presence": True,
        "fall_detected": False,
        "motion": False,
        "breathing_rate_bpm": 14.25,
        "heartrate_bpm": 72.5,
        "n_persons": 1,
        "motion_energy": 6.25,
        "presence_score": 6.25,
        "rssi": -52,
    } | changes


def fused_vitals(node_id=1, targets=1, **changes):
    radar = {"hr_bpm": 68.0, "br_bpm": 15.0, "distance_cm": 112.5, "confidence": 80, "type": 1}
    return {
        "type": "edge_fused_vitals",
        "node_id": node_id,
        "breathing_rate_bpm": 15.25,
        "heartrate_bpm": 68.5,
        "n_persons": targets,
        "fusion_confidence": 90,
        "mmwave": radar | {"targets": targets},
        "motion_energy": 1.5,
        "presence_score": 1.5,
        "timestamp_ms": 8_412_003,
    } | changes


def person(id=610, count=17, shift=0.0, **changes):
    names = itertools.chain(KEYPOINT_NAMES, itertools.repeat("unknown"))
    keypoints = [
        {
            "name": name,
            "x": 320 + shift + 30 * math.sin(i * 2.1),
            "y": 150 + 14.123456789012 * i,
            "z": -0.2 * math.cos(i),
            "confidence": 0.0,
        }
        for i, name in zip(range(count), names, strict=False)
    ]
    return {
        "id": id,
        "confidence": 0.9,
        "keypoints": keypoints,
        "bbox": {"x": 319.7, "y": 239.5, "width": 0.6, "height": 1.0},
        "zone": "tracked",
        "position": [-2.4, 0.0, 1.0],
        "motion_score": 32.0,
    } | changes


def node_features(node_id, level="present_still", last_seen_ms=0, *, edge=False):
    """An entry of `node_features`. With `edge`, that of a node which sends no CSI."""
    powers = (6.25, 6.25, 6.25) if edge else (27.912345678, 32.912345678, 72.212345678)
    level = "absent" if edge else level
    return {
        "node_id": node_id,
        "features": {
            "mean_rssi": -52.0,
            "variance": powers[0],
            "motion_band_power": powers[1],
            "breathing_band_power": 37.612345678,
            "dominant_freq_hz": 0.2375,
            "change_points": 0 if edge else 4,
            "spectral_power": powers[2],
        },
        "classification": {
            "motion_level": level,
            "presence": level != "absent",
            "confidence": 0.0 if edge else 0.4,
        },
        "rssi_dbm": -52.0,
        "last_seen_ms": last_seen_ms,
        "frame_rate_hz": 0.0,
        "stale": last_seen_ms > 5000,
    }


def sensing_update(node_id=1, level="present_still", *, others=(), edge=False, **changes):
    """A real-sized update with a new tick, caused by a CSI (or `edge`) packet of `node_id`.

    `others` are further `node_features` entries. Send the same dict again to make a repeat.
    """
    entries = [*others, node_features(node_id, level, edge=edge)]
    present = level != "absent"
    amplitude = [] if edge else [10 + 5 * math.sin(i) for i in range(56)]
    frame = {
        "type": "sensing_update",
        "timestamp": round(time.time(), 3),
        "source": "esp32",
        "tick": next(_ticks),
        "nodes": [
            {
                "node_id": entry["node_id"],
                "rssi_dbm": -52.0,
                "position": [2.0, 0.0, 1.5],
                "amplitude": amplitude,
                "subcarrier_count": len(amplitude),
            }
            for entry in entries
            if entry["last_seen_ms"] < 10_000
        ],
        "features": entries[-1]["features"],
        "classification": {"motion_level": level, "presence": present, "confidence": 0.46},
        "signal_field": {"grid_size": [20, 1, 20], "values": _FIELD},
        "vital_signs": {
            "breathing_rate_bpm": 14.3,
            "heart_rate_bpm": 71.9,
            "breathing_confidence": 0.42,
            "heartbeat_confidence": 0.52,
            "signal_quality": 0.58,
        },
        "node_features": entries,
    }
    if present:
        frame |= {"persons": [person()], "estimated_persons": 1}
    return frame | changes


_FIELD = [abs(math.sin(i)) for i in range(400)]


def simulated_update(level="present_moving", **changes):
    """A tick of upstream's simulator."""
    frame = sensing_update(1, level, source="simulated")
    del frame["node_features"]
    return frame | changes


def pose_data(persons=None, source="esp32", **changes):
    payload = {
        "pose": {"persons": [person()] if persons is None else persons},
        "confidence": 0.46,
        "activity": "present_still",
        "pose_source": "signal_derived",
        "metadata": {"source": source, "tick": next(_ticks)},
    }
    return {"type": "pose_data", "timestamp": time.time(), "payload": payload | changes}


def bfld_update(node_id="seed-01", **changes):
    """A BFLD event, which the bridge takes from the WebSocket or a `scan_result` topic."""
    return {
        "type": "bfld_update",
        "node_id": node_id,
        "timestamp_ns": time.time_ns() + next(_ticks),
        "presence": True,
        "motion": 0.42,
        "person_count": 1,
        "confidence": 0.91,
        "zone_id": "living_room",
        "privacy_class": "anonymous",
        "identity_risk_score": 0.18,
        "rf_signature_hash": "blake3:" + "ab" * 32,
    } | changes


def entity_topic(slug, node=1, kind="state", *, client="wifi-densepose-1", prefix="homeassistant"):
    """An MQTT topic of the server. `node=None` gives the phantom device's."""
    sensors = ("person_count", "_rate", "motion_", "_score", "rssi", "fall_risk")
    component = "sensor" if any(part in slug for part in sensors) else "binary_sensor"
    if slug in ("fall", "bed_exit", "multi_room_transition"):
        component = "event"
    device = client if node is None else f"{client}-node{node}"
    return f"{prefix}/{component}/wifi_densepose_{device}/{slug}/{kind}"


def stamped(unix_s=None, **fields):
    """An MQTT sensor payload, whose `ts` is now unless given."""
    moment = datetime.fromtimestamp(time.time() if unix_s is None else unix_s, UTC)
    return fields | {"ts": moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")}
