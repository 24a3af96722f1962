"""A node that follows the rules of RuView's real firmware, with its default settings.

- One figure, the motion energy, decides both flags. It is never near 0, so `motion` is always on.
- `presence` is that energy over the mean plus three deviations of the first minute, so it marks
  only bursts of movement.
- It cannot flag a fall. It sends noisy rates and a head count of 4 whoever is there.
"""

import random
import statistics
from typing import Any

_MOTION_ENERGY = 0.01
_CALIBRATION_PACKETS = 60
_BURST_SHARE = 0.03  # of the packets while someone moves about


class Firmware:
    def __init__(self, node_id: int, seed: int = 0) -> None:
        self._node_id = node_id
        self._random = random.Random(f"{node_id} {seed}")
        first_minute = [self._background() for _ in range(_CALIBRATION_PACKETS)]
        self._threshold = statistics.mean(first_minute) + 3 * statistics.stdev(first_minute)

    def packet(self, *, moving: bool = False, burst: bool = False) -> dict[str, Any]:
        """The next `edge_vitals`. Someone at rest looks just like an empty room."""
        chance = self._random
        burst = burst or (moving and chance.random() < _BURST_SHARE)
        energy = round(self._background() + burst * chance.uniform(20, 30), 3)
        return {
            "type": "edge_vitals",
            "node_id": self._node_id,
            "presence": energy > self._threshold,
            "motion": energy > _MOTION_ENERGY,
            "fall_detected": False,
            "breathing_rate_bpm": round(chance.triangular(13, 40, 22), 2),
            "heartrate_bpm": round(chance.triangular(67, 103), 2),
            "n_persons": 4,
            "motion_energy": energy,
            "presence_score": energy,
            "rssi": chance.choice((-19, -21, -21, -47, -66)),
        }

    def _background(self) -> float:
        return self._random.uniform(1, 13)
