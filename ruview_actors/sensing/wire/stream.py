"""Which frames of one server are news, and about which node.

The server repeats its last update for ever, labels nothing with its sender, and puts the last
sender's presence and rates where they look room-wide. So:

- Only a changed tick (or, with none, time) is news, and nothing labelled offline is.
- The sender is the node with the smallest age. Only it gets the top-level rates.
- Another node is dated by its own age, so someone else's packet never refreshes it.
- `node_features` holds a verdict only for nodes whose last packet was CSI.
- The newer server's `edge_vitals` holds a vote among nodes. A node's own word is `node_inference`.
- `edge_vitals` has no time, so a fall takes the server's time from the update just before it.
"""

from collections import Counter

from ruview_actors.model.nodes import SIMULATOR
from ruview_actors.model.readings import Source
from ruview_actors.sensing.observations import Observation, Skeletons
from ruview_actors.sensing.wire.bfld import Scans
from ruview_actors.sensing.wire.frames import (
    BareFall,
    Classification,
    EdgeVitals,
    Frame,
    FusedVitals,
    NodeFeatures,
    PoseData,
    SensingUpdate,
)
from ruview_actors.sensing.wire.values import (
    fraction,
    is_private,
    is_unix_time,
    signal_strength,
    source_label,
)
from ruview_actors.sensing.wire.verdicts import (
    LIVE_MS,
    last_sent_edge,
    own_count,
    read_edge,
    read_radar,
    set_csi,
    set_inference,
    set_rates,
    set_verdict,
)

_NEVER_MS = 2**40
_APART_S = 5  # or two falls could be given one name


class Stream:
    """Outlives connections, so that a repeat is still known for one after a reconnect."""

    def __init__(self, counts: Counter[str] | None = None) -> None:
        self.source: str | None = None  # a label from `source_label`
        self.simulating = False
        self._counts: Counter[str] = Counter() if counts is None else counts
        self._scans = Scans()
        self._last: dict[type, tuple[float | None, float | None]] = {}  # tick and timestamp
        self._joining = True
        self._ages: dict[int, float] = {}
        self._edge_sender: int | None = None  # if the previous frame was its edge_vitals
        self._voted: EdgeVitals | None = None  # that frame, if it held a vote
        self._sender: str | None = None
        self._server_s: float | None = None  # the time in the update just before
        self._flagged_s: dict[int, float] = {}  # that time at each node's last flag

    def reconnected(self) -> None:
        self._joining, self._edge_sender, self._server_s = True, None, None
        self._ages.clear()

    def read(self, frame: Frame, now: float, wall_ms: int) -> list[Observation]:
        """Raises Malformed."""
        if isinstance(frame, SensingUpdate):
            return self._read_update(frame, now, wall_ms)
        if isinstance(frame, EdgeVitals | FusedVitals):
            self._sender = str(frame.node_id)
            if isinstance(frame, FusedVitals):
                return [read_radar(frame, now, wall_ms)]
            seen = read_edge(frame, now, wall_ms)
            if seen.fall:
                seen.fell_s = self._time_of_fall(frame.node_id)
            self._edge_sender, self._voted = frame.node_id, frame if frame.is_voted else None
            self._server_s = None
            return [seen]
        if isinstance(frame, PoseData):
            return self._read_poses(frame, now, wall_ms)
        if isinstance(frame, BareFall):
            node = str(frame.node_id)
            return [
                Observation(node=node, at=now, timestamp_ms=wall_ms, source=Source.EDGE, fall=True)
            ]
        return self._scans.read_event(frame.node_id, frame, now, wall_ms)

    def _time_of_fall(self, node: int) -> float | None:
        """After a silence, the update before may still be that of the node's last fall."""
        if not (self._server_s and is_unix_time(self._server_s)):
            return None
        last_s, self._flagged_s[node] = self._flagged_s.get(node, 0), self._server_s
        return self._server_s if abs(self._server_s - last_s) >= _APART_S else None

    def _age_ms(
        self, kind: type, label: str, tick: float | None, timestamp: float | None, wall_ms: int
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
            # It may be a repeat of what we missed. More than LIVE_MS is the clocks differing.
            age_ms = wall_ms - timestamp * 1000
            return int(age_ms) if 0 < age_ms <= LIVE_MS + 1000 else 0
        return 0

    def _read_update(self, frame: SensingUpdate, now: float, wall_ms: int) -> list[Observation]:
        label, self._server_s = source_label(frame.source), frame.timestamp
        # The simulator's repeats are labelled offline, which does not end the simulation.
        if label != "offline" or not self.simulating:
            self.source = label
        age_ms = self._age_ms(SensingUpdate, label, _tick(frame), frame.timestamp, wall_ms)
        if age_ms is None:
            self.simulating |= label == "simulated"
            return []
        self.simulating = label == "simulated"
        edge_sender, self._edge_sender = self._edge_sender, None
        now, wall_ms = now - age_ms / 1000, wall_ms - age_ms
        if not self.simulating and (entries := frame.node_features or _inferred(frame)):
            news = self._read_nodes(frame, entries, edge_sender, now, wall_ms)
        elif self.simulating or (len(frame.nodes) == 1 and edge_sender is None):
            node = SIMULATOR if self.simulating else str(frame.nodes[0].node_id)
            news = [Observation(node=node, at=now, timestamp_ms=wall_ms, source=Source.CSI)]
            set_verdict(news[0], frame.classification, frame.estimated_persons)
            set_rates(news[0], frame)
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
            unchanged = previous_ms is not None and (age_ms > previous_ms or age_ms > LIVE_MS)
            if unchanged and number != sender:
                continue
            seen = Observation(node=str(number), at=now, timestamp_ms=wall_ms)
            news.insert(0 if number == sender else len(news), seen)
            info = infos.get(number)
            if number == edge_sender:
                if self._voted and info and info.node_inference:
                    seen.source, seen.same_packet = Source.EDGE, True
                    if self._voted.person_count_valid is not False:
                        seen.n_persons = self._voted.n_persons or None
                    set_inference(seen, info.node_inference)
                    seen.confidence = None  # the firmware's unbounded score, cut to fit
                continue
            if age_ms >= _NEVER_MS:
                continue
            seen.at -= age_ms / 1000
            seen.timestamp_ms -= int(age_ms)
            seen.rssi = signal_strength(entry.rssi_dbm)
            # Two packets in one millisecond leave the top level without a certain owner.
            owns_top = edge_sender is None and senders == [number]
            if not last_sent_edge(entry, info):
                set_csi(seen, frame, entry, info, owns_top)
            elif owns_top and frame.room_inference is None:
                # We joined after the edge_vitals that this update copies.
                seen.source = Source.EDGE
                set_verdict(seen, frame.classification, own_count(frame, entry))
                set_rates(seen, frame, confident=False)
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


def _tick(frame: SensingUpdate) -> float | None:
    """The Python server goes on sending new times for a dead board, but not new packet numbers."""
    if frame.tick is not None:
        return frame.tick
    return (frame.nodes[0].sequence if frame.nodes else None) or frame.timestamp


def _inferred(frame: SensingUpdate) -> tuple[NodeFeatures, ...]:
    """What stands in for `node_features` in a frame that has only each node's own inference."""
    return tuple(
        NodeFeatures(
            node.node_id,
            Classification(inference.classification != "absent"),
            inference.age_ms or 0,
            rssi_dbm=node.rssi_dbm,
        )
        for node in frame.nodes
        if (inference := node.node_inference) and inference.classification != "unavailable"
    )
