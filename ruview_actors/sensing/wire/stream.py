"""Which frames of one server are news, and about which node.

The server repeats its last update for ever, labels nothing with its sender, and puts the last
sender's presence and rates where they look room-wide. So:

- Only a changed tick is news, and nothing labelled offline is.
- The sender is the node with the smallest age. Only it gets the top-level rates.
- Another node is dated by its own age, so someone else's packet never refreshes it.
- `node_features` holds a verdict only for nodes whose last packet was CSI.
"""

from collections import Counter

from ruview_actors.cache.readings import Source
from ruview_actors.sensing.observations import SIMULATOR, Estimate, Observation, Skeletons
from ruview_actors.sensing.wire.bfld import Scans
from ruview_actors.sensing.wire.frames import (
    BareFall,
    Classification,
    EdgeVitals,
    Frame,
    FusedVitals,
    NodeFeatures,
    NodeInfo,
    NodeVitals,
    PoseData,
    SensingUpdate,
)
from ruview_actors.sensing.wire.values import (
    MAX_BREATHING_BPM,
    MAX_HEART_BPM,
    WITHHELD,
    estimate,
    fraction,
    is_private,
    signal_strength,
    source_label,
)

_MOTION = {"absent": False, "present_still": False, "present_moving": True, "active": True}
# The server says `offline` after this long without a packet.
_LIVE_MS = 5000
_NEVER_MS = 2**40


class Stream:
    """Outlives connections, so that a repeat is still known for one after a reconnect."""

    def __init__(self, counts: Counter[str] | None = None) -> None:
        self.source: str | None = None  # a label from `source_label`
        self.simulating = False
        self._counts: Counter[str] = Counter() if counts is None else counts
        self._scans = Scans()
        self._last: dict[type, tuple[int | None, float | None]] = {}  # tick and timestamp
        self._joining = True
        self._ages: dict[int, int] = {}
        self._edge_sender: int | None = None  # if the previous frame was its edge_vitals
        self._sender: str | None = None

    def reconnected(self) -> None:
        self._joining, self._edge_sender = True, None
        self._ages.clear()

    def read(self, frame: Frame, now: float, wall_ms: int) -> list[Observation]:
        """Raises Malformed."""
        if isinstance(frame, SensingUpdate):
            return self._read_update(frame, now, wall_ms)
        if isinstance(frame, EdgeVitals | FusedVitals):
            self._sender = str(frame.node_id)
            if isinstance(frame, FusedVitals):
                return [_radar(frame, now, wall_ms)]
            self._edge_sender = frame.node_id
            return [_edge(frame, now, wall_ms)]
        if isinstance(frame, PoseData):
            return self._read_poses(frame, now, wall_ms)
        if isinstance(frame, BareFall):
            node = str(frame.node_id)
            return [
                Observation(node=node, at=now, timestamp_ms=wall_ms, source=Source.EDGE, fall=True)
            ]
        return self._scans.read_event(frame.node_id, frame, now, wall_ms)

    def _age_ms(
        self, kind: type, label: str, tick: int | None, timestamp: float | None, wall_ms: int
    ) -> int | None:
        """How old the frame is, or None if it is no news."""
        last, joining = self._last.get(kind), self._joining
        self._last[kind], self._joining = (tick, timestamp), False
        # A restarted server may be at the same tick, but not at the same time.
        if tick is not None and last and tick == last[0] and not (joining and timestamp != last[1]):
            self._counts["repeats"] += 1
            return None
        if label == "offline":
            self._counts["offline"] += 1
            return None
        if joining and timestamp is not None:
            # It may be a repeat of what we missed. More than _LIVE_MS is the clocks differing.
            age_ms = wall_ms - timestamp * 1000
            return int(age_ms) if 0 < age_ms <= _LIVE_MS + 1000 else 0
        return 0

    def _read_update(self, frame: SensingUpdate, now: float, wall_ms: int) -> list[Observation]:
        label = source_label(frame.source)
        # The simulator's repeats are labelled offline, which does not end the simulation.
        if label != "offline" or not self.simulating:
            self.source = label
        age_ms = self._age_ms(SensingUpdate, label, frame.tick, frame.timestamp, wall_ms)
        if age_ms is None:
            self.simulating |= label == "simulated"
            return []
        self.simulating = label == "simulated"
        edge_sender, self._edge_sender = self._edge_sender, None
        now, wall_ms = now - age_ms / 1000, wall_ms - age_ms
        if frame.node_features and not self.simulating:
            news = self._read_nodes(frame, frame.node_features, edge_sender, now, wall_ms)
        elif self.simulating or (len(frame.nodes) == 1 and edge_sender is None):
            node = SIMULATOR if self.simulating else str(frame.nodes[0].node_id)
            news = [Observation(node=node, at=now, timestamp_ms=wall_ms, source=Source.CSI)]
            _set_verdict(news[0], frame.classification, frame.estimated_persons)
            _set_rates(news[0], frame)
            news[0].confidence = fraction(frame.classification.confidence)
            news[0].rssi = signal_strength(frame.nodes[0].rssi_dbm) if frame.nodes else None
        else:  # nothing says whose verdict this is
            ids = [node.node_id for node in frame.nodes] if edge_sender is None else [edge_sender]
            news = [Observation(node=str(id_), at=now, timestamp_ms=wall_ms) for id_ in ids]
        if news:
            self._sender = news[0].node
            verdict = frame.classification
            news[0].skeletons = Skeletons(
                frame.persons,
                verdict.presence,
                None if edge_sender is not None else fraction(verdict.confidence),
                is_private(frame.privacy_class),
            )
        return news

    def _read_nodes(
        self,
        frame: SensingUpdate,
        entries: tuple[NodeFeatures, ...],
        edge_sender: int | None,
        now: float,
        wall_ms: int,
    ) -> list[Observation]:
        """The sender comes first."""
        youngest = min([entry.last_seen_ms for entry in entries])
        senders = [entry.node_id for entry in entries if entry.last_seen_ms == youngest]
        sender = senders[0] if edge_sender is None else edge_sender
        infos = {info.node_id: info for info in frame.nodes}
        news: list[Observation] = []
        for entry in entries:
            number, age_ms = entry.node_id, max(entry.last_seen_ms, 0)
            previous_ms, self._ages[number] = self._ages.get(number), age_ms
            # An age that grew, or that stands at "never", means no packet since the last frame.
            unchanged = previous_ms is not None and (age_ms > previous_ms or age_ms > _LIVE_MS)
            if unchanged and number != sender:
                continue
            seen = Observation(node=str(number), at=now, timestamp_ms=wall_ms)
            news.insert(0 if number == sender else len(news), seen)
            if age_ms >= _NEVER_MS or number == edge_sender:
                continue
            seen.at -= age_ms / 1000
            seen.timestamp_ms -= age_ms
            seen.rssi = signal_strength(entry.rssi_dbm)
            info = infos.get(number)
            # Two packets in one millisecond leave the top level without a certain owner.
            owns_top = edge_sender is None and senders == [number]
            if not _last_sent_edge(entry, info):
                _set_csi(seen, frame, entry, info, owns_top)
            elif owns_top and frame.room_inference is None:
                # We joined after the edge_vitals that this update copies.
                seen.source = Source.EDGE
                _set_verdict(seen, frame.classification, _own_count(frame, entry))
                _set_rates(seen, frame, confident=False)
        return news

    def _read_poses(self, frame: PoseData, now: float, wall_ms: int) -> list[Observation]:
        payload = frame.payload
        label = source_label(payload.metadata.source)
        age_ms = self._age_ms(PoseData, label, payload.metadata.tick, frame.timestamp, wall_ms)
        node = SIMULATOR if label == "simulated" else self._sender
        if age_ms is None or node is None or (node == SIMULATOR and label != "simulated"):
            return []
        marks = (frame.privacy_class, payload.privacy_class, payload.pose.privacy_class)
        skeletons = Skeletons(
            payload.pose.persons,
            payload.activity != "absent" and payload.confidence != 0,
            fraction(payload.confidence),
            any(map(is_private, marks)),
            payload.pose_source == "model_inference",
        )
        at, timestamp_ms = now - age_ms / 1000, wall_ms - age_ms
        return [Observation(node=node, at=at, timestamp_ms=timestamp_ms, skeletons=skeletons)]


def _last_sent_edge(entry: NodeFeatures, info: NodeInfo | None) -> bool:
    """For an edge packet the server copies one figure, the motion energy, into three features."""
    features = entry.features
    return (
        features is not None
        and features.variance is not None
        and features.variance == features.motion_band_power == features.spectral_power
        and not (info and info.subcarrier_count and entry.last_seen_ms == 0)
    )


def _own_count(frame: SensingUpdate, own: NodeFeatures) -> int | None:
    """The head count is pooled, so it is a node's own only if no other can have added to it."""
    if (frame.estimated_persons or 0) > 1:
        for entry in frame.node_features or ():
            live = entry is not own and entry.last_seen_ms <= 2 * _LIVE_MS
            if live and (entry.classification.presence or _last_sent_edge(entry, None)):
                return None
    return frame.estimated_persons


def _set_csi(
    seen: Observation,
    frame: SensingUpdate,
    entry: NodeFeatures,
    info: NodeInfo | None,
    owns_top: bool,
) -> None:
    seen.source = Source.CSI
    _set_verdict(seen, entry.classification, _own_count(frame, entry))
    # The confidence in `entry` is a person-count score.
    if info and info.node_inference:
        seen.confidence = fraction(info.node_inference.confidence)
    elif owns_top and frame.room_inference is None:
        seen.confidence = fraction(frame.classification.confidence)
    if owns_top:
        _set_rates(seen, frame)


def _set_verdict(seen: Observation, verdict: Classification, n_persons: int | None) -> None:
    seen.present = verdict.presence
    seen.motion = _MOTION.get(verdict.motion_level)
    seen.n_persons = n_persons or None


def _set_rates(seen: Observation, frame: SensingUpdate, *, confident: bool = True) -> None:
    """Confidences beside a copy of edge rates are a constant, so they are left out."""
    if (signs := frame.vital_signs) is None:
        seen.breathing = seen.heart_rate = WITHHELD
        return
    seen.breathing = estimate(
        signs.breathing_rate_bpm,
        MAX_BREATHING_BPM,
        signs.breathing_confidence if confident else None,
    )
    seen.heart_rate = estimate(
        signs.heart_rate_bpm, MAX_HEART_BPM, signs.heartbeat_confidence if confident else None
    )


def _firmware(
    frame: NodeVitals, source: Source, confidence: float | None, now: float, wall_ms: int
) -> Observation:
    def rate(bpm: float | None, ceiling: float) -> Estimate:
        return WITHHELD if bpm is None else estimate(bpm, ceiling, confidence)

    return Observation(
        node=str(frame.node_id),
        at=now,
        timestamp_ms=wall_ms,
        source=source,
        n_persons=None if frame.person_count_valid is False else frame.n_persons,
        confidence=confidence,
        breathing=rate(frame.breathing_rate_bpm, MAX_BREATHING_BPM),
        heart_rate=rate(frame.heartrate_bpm, MAX_HEART_BPM),
        motion_energy=frame.motion_energy,
        presence_score=frame.presence_score,
    )


def _edge(frame: EdgeVitals, now: float, wall_ms: int) -> Observation:
    seen = _firmware(frame, Source.EDGE, None, now, wall_ms)
    seen.present, seen.motion, seen.fall = frame.presence, frame.motion, frame.fall_detected
    seen.rssi = signal_strength(frame.rssi)
    return seen


def _radar(frame: FusedVitals, now: float, wall_ms: int) -> Observation:
    percent = frame.fusion_confidence
    seen = _firmware(frame, Source.RADAR, fraction(percent and percent / 100), now, wall_ms)
    # It has no presence flag, and firmware counts people in rooms that it calls empty.
    if frame.mmwave and (frame.mmwave.targets or frame.n_persons == 0):
        seen.present = frame.mmwave.targets > 0
    return seen
