"""Beamforming feedback (BFLD) scans."""

from ruview_actors.access.scopes import Scope
from ruview_actors.model.readings import Node
from ruview_actors.tools.gate.call import Call
from ruview_actors.tools.gate.declarations import Reach, tool
from ruview_actors.tools.reading import (
    Fresh,
    ReadArguments,
    Unknown,
    is_fresh,
    is_simulated,
    unknown,
)


class ScanAnswer(Fresh, kw_only=True):
    identity_risk_score: float | None
    privacy_class: int
    class_inferred: bool
    n_frames: int
    presence: bool | None
    motion: float | None
    person_count: int | None
    confidence: float | None
    zone_activity: str | None


def scan_answer(node: Node, *, now: float, simulated: bool) -> ScanAnswer:
    """For a node that has a scan."""
    scan = node.bfld
    assert scan is not None
    return ScanAnswer(
        node_id=node.node_id,
        timestamp_ms=scan.timestamp_ms,
        age_ms=int((now - scan.at) * 1000),
        simulated=simulated,
        identity_risk_score=scan.identity_risk_score,
        privacy_class=scan.privacy_class,
        class_inferred=scan.class_inferred,
        n_frames=scan.n_frames,
        presence=scan.presence,
        motion=scan.motion,
        person_count=scan.person_count,
        confidence=scan.confidence,
        zone_activity=scan.zone_activity,
    )


@tool("bfld.last_scan", "Latest BFLD scan", Scope.BFLD, reach=Reach.NODE)
def last_scan(call: Call, node: Node, arguments: ReadArguments) -> ScanAnswer | Unknown:
    """A node's latest beamforming scan, with the risk (0 to 1) that it could identify someone.

    A higher `privacy_class` is more private, and class 3 gives no risk score. Unless the source
    sends them, the class is inferred from whether a score came, and `n_frames` counts the scans
    that this bridge received. A source goes silent at high risk, so stale does not mean empty.
    """
    if node.bfld is None or not is_fresh(call, node.bfld, arguments.max_age_ms):
        return unknown(call, node, node.bfld, arguments.max_age_ms)
    return scan_answer(node, now=call.now, simulated=is_simulated(call, node))
