import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ruview_actors.access.redaction import encode_redacted, redact

SECRETS = ("DE:AD:BE:EF:00:01", "00-11-22-33-44-55", "0011.2233.aabb", "wifi:Home", "blake3:0f")
KEYS = ("sta_mac", "macAddress", "SSID", "rf_signature_hash", "angle_matrix", "csi", "keypoints")


@pytest.mark.parametrize("secret", SECRETS)
def test_identifying_text_is_masked_wherever_it_stands(secret):
    cleaned, paths = redact({"a": [{"note": f"seen {secret}"}], secret: 1})
    assert cleaned == {"a": [{"note": "seen [redacted]"}]}
    assert paths == ["a[0].note", "[redacted]"]


@pytest.mark.parametrize(("marked", "kept"), [(1, True), (2, False), ("restricted", False)])
def test_keypoints_of_a_private_class_are_removed(marked, kept):
    payload = {"privacy_class": marked, "persons": [{"keypoints": [{"x": 1}]}]}
    cleaned = json.loads(encode_redacted(payload))
    assert ("keypoints" in cleaned["persons"][0]) == kept


def test_ordinary_values_pass():
    payload = {"machine": "127.0.0.1:3000", "at": "2027-01-31T22:00:00+01:00", "x": 1234.5678}
    assert redact(payload) == (payload, [])


words = st.sampled_from([*SECRETS, *KEYS, "privacy_class", "plain", "2", " ", "a:", "1."])
macs = st.from_regex(r"[0-9a-fA-F]{2}([:-][0-9a-fA-F]{2}){5}", fullmatch=True)
texts = st.lists(words | macs, min_size=1, max_size=2).map("".join)
values = st.recursive(
    texts | st.integers(0, 3),
    lambda inner: st.lists(inner) | st.dictionaries(texts, inner),
    max_leaves=4,
)


@given(values)
def test_the_quick_scan_never_misses_what_the_full_walk_removes(value):
    assert json.loads(encode_redacted(value)) == redact(value)[0]
