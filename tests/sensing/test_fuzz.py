"""Whatever arrives is read or called malformed, and what is read keeps the contract."""

import copy
import json
from contextlib import suppress

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ruview_actors.model.readings import PRIMITIVE_SPELLINGS, Node
from ruview_actors.sensing.ingest.merge import Merger
from ruview_actors.sensing.ingest.poses import ServerPoses
from ruview_actors.sensing.links.broker import BrokerMessages
from ruview_actors.sensing.wire.frames import decode_frame
from ruview_actors.sensing.wire.stream import Stream
from ruview_actors.sensing.wire.topics import parse_topic
from ruview_actors.sensing.wire.values import Malformed
from tests.sensing.rig import NOON_MS, settings_in
from tests.support import frames

quick = settings(max_examples=300)
SECRET = "wifi:HomeNet aa:bb:cc:dd:ee:ff"
SEEDS = [
    frames.edge_vitals(fall_detected=True),
    frames.fused_vitals(),
    frames.sensing_update(
        others=[frames.node_features(2, last_seen_ms=9)],
        persons=[frames.person(count=1)],
        signal_field=None,
        nodes=[{"node_id": 1, "node_inference": {"confidence": 0.5}}],
    ),
    frames.simulated_update(signal_field=None, nodes=[], persons=None),
    frames.pose_data([frames.person(count=1)]),
    frames.bfld_update(),
]
extremes = [SECRET, 0, -1, 1e308, -1e308, 2**64, 10**400, 1e-300, "0001-01-01T00:00:00+23:59", "ON"]
scalars = (
    st.sampled_from([None, True, False, [], {}, *extremes]) | st.floats() | st.text(max_size=5)
)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return settings_in(tmp_path_factory.mktemp("home"), 'rooms.a = {nodes = ["1"]}')


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@st.composite
def damaged_frames(draw):
    frame = copy.deepcopy(draw(st.sampled_from(SEEDS))) | {"tick": draw(st.integers(0, 9))}
    for _ in range(draw(st.integers(0, 3))):
        holder, key = draw(st.sampled_from(list(places(frame))))
        holder[key] = copy.deepcopy(draw(scalars))
    return json.dumps(frame)


class Checker:
    def __init__(self):
        self._scene, self._mergers = ServerPoses(), {}

    def take(self, news, now):
        for seen in news:
            blank = Merger(Node(node_id="1", server=""))
            merger = self._mergers.setdefault(seen.node, blank)
            merger.observe(seen)
            node = merger.node
            poses = seen.skeletons and self._scene.poses(node, seen, seen.skeletons)
            assert "HomeNet" not in repr((node, poses))
            assert seen.at <= now
            if presence := node.presence:
                assert 0 <= (presence.confidence or 0) <= 1
                assert presence.n_persons != 0 if presence.present else presence.n_persons == 0
                msgspec.json.encode(presence)
            for rate in filter(None, (node.breathing, node.heart_rate)):
                assert (rate.bpm is None) == bool(rate.reason)
                assert rate.bpm is None or 0 < rate.bpm <= 300


@quick
@given(st.lists(damaged_frames() | st.binary(max_size=30), max_size=6))
def test_frames(home, messages):
    stream, checker = Stream(), Checker()
    for now, message in enumerate(messages):
        with suppress(Malformed):
            if frame := decode_frame(message):
                checker.take(stream.read(frame, now, NOON_MS), now)


slugs = ["presence", "fall", "heart_rate", "motion_level", "presence_score", "rssi"]
entities = ["presence", "motion", "person_count", "confidence", "zone_activity", "identity_risk"]
topics = (
    st.builds(
        frames.entity_topic,
        st.sampled_from(slugs) | st.sampled_from(list(PRIMITIVE_SPELLINGS)),
        st.integers(1, 2),
        st.sampled_from(["state", "state", "config", "availability"]),
    )
    | st.sampled_from([f"{e}/state" for e in entities] + ["scan_result", "availability"]).map(
        "ruview/seed/bfld/{}".format
    )
    | st.text(max_size=40).map("homeassistant/sensor/wifi_densepose_{}".format)
)
keys = "state ts bpm confidence level_pct score_pct score dbm event_type object_id presence "
keys += "privacy_class zone_id n_frames timestamp_ms identity_risk_score"
payloads = (
    st.sampled_from([b"ON", b"OFF", b"online", b"offline", b""])
    | st.binary(max_size=12)
    | (scalars | st.dictionaries(st.sampled_from(keys.split()), scalars, max_size=3)).map(
        lambda value: json.dumps(value).encode()
    )
    | st.builds(frames.stamped, st.integers(0, 3), bpm=scalars, score_pct=scalars).map(
        lambda value: json.dumps(value).encode()
    )
)


@quick
@given(st.lists(st.tuples(topics, payloads, st.booleans()), max_size=12))
def test_topics(home, messages):
    reader, checker = BrokerMessages(70), Checker()
    for now, (topic, payload, retained) in enumerate(messages):
        checker.take(reader.scans.overdue(now), now)
        with suppress(Malformed):
            if parsed := parse_topic(topic, "homeassistant"):
                news = reader.read(parsed, payload, retained, now, NOON_MS)
                assert not (retained and any(seen.source for seen in news))
                checker.take([seen for seen in news if not seen.device or seen.source], now)
