"""Is a few seconds of a server's stream live, real and complete?"""

from collections import Counter
from collections.abc import Iterator

import trio

from ruview_actors.cli.diagnosis.findings import Finding, LinkCheck
from ruview_actors.model.nodes import SIMULATOR, named_nodes
from ruview_actors.model.times import now_ms
from ruview_actors.sensing.wire.frames import SensingUpdate, decode_frame
from ruview_actors.sensing.wire.stream import Stream
from ruview_actors.sensing.wire.values import WITHHELD, Malformed, source_label

NODE_FIX = (
    "Check the node's power and WiFi, and that it sends to RuView's address on UDP port 5005 "
    "(with Docker, publish 5005/udp)."
)
_NOTHING_HEARD_FIX = (
    "Newer RuView servers hear only their own machine: start it with RUVIEW_UDP_BIND=0.0.0.0 and "
    f"RUVIEW_UDP_ALLOW set to the nodes' network, such as 192.168.1.0/24. {NODE_FIX}"
)
_CALIBRATE = (
    "Calibrate RuView while the room is empty: POST binding_digest and source_node_ids to its "
    "/api/v1/calibration/start, and follow /api/v1/calibration/status. A calibration expires, "
    "by default after 12 hours."
)
# By upstream's `abstention_reason`.
_WITHHOLDING = {
    "explicit_calibration_required": ("until the room is calibrated", _CALIBRATE),
    "bootstrap_empty_background": ("and hides falls, until the room is calibrated", _CALIBRATE),
    "exactly_one_occupant_required": (
        "unless it senses exactly one person",
        "Check again with one person in the room.",
    ),
    "vital_quality_gate_failed": (
        "because the signal is too poor",
        "Move the node nearer to where the person rests, and check again while they are still.",
    ),
}
_UNSTATED = (
    "without saying why",
    f"{_CALIBRATE} Rates also need exactly one person, and RuView without --privacy-mode.",
)


class Sample:
    def __init__(self, check: LinkCheck) -> None:
        self._check = check
        self.live: set[str] = set()
        self.simulated = 0
        self._counts: Counter[str] = Counter()
        self._stream = Stream(self._counts)
        self._known: set[str] = set()
        self._withheld: dict[str, tuple[str, str]] = {}
        self._with_rates: set[str] = set()

    def add(self, message: str | bytes) -> None:
        self._counts["messages"] += 1
        try:
            if (frame := decode_frame(message)) is None:
                return
            news = self._stream.read(frame, trio.current_time(), now_ms())
        except Malformed:
            self._counts["malformed"] += 1
            return
        is_update = isinstance(frame, SensingUpdate)
        self._counts["updates"] += is_update
        if isinstance(frame, SensingUpdate):
            self.simulated += source_label(frame.source) == "simulated"
        for seen in news:
            if seen.node == SIMULATOR or seen.free_id:
                continue
            self._known.add(seen.node)
            # The first update may be one that the server has been repeating for days.
            if seen.source is None or (is_update and self._counts["updates"] == 1):
                continue
            self.live.add(seen.node)
            self._check.note(seen)
            rates = [rate for rate in (seen.breathing, seen.heart_rate) if rate]
            if rates and all(rate.reason == WITHHELD.reason for rate in rates):
                if (why := rates[0].abstention) or seen.node not in self._withheld:
                    self._withheld[seen.node] = _WITHHOLDING.get(why or "", _UNSTATED)
            elif rates:
                self._with_rates.add(seen.node)

    def findings(self, subject: str, seconds: float) -> Iterator[Finding]:
        counts, check = self._counts, self._check
        if self.live:
            message = f"new data from {named_nodes(check.ids(self.live))}"
            yield Finding("ok", "stream_live", subject, message)
            if silent := check.ids(self._known - self.live):
                message = f"RuView knows {named_nodes(silent)}, from which nothing new came"
                yield Finding("warning", "node_silent", subject, message, NODE_FIX)
        elif self.simulated:
            message = "RuView hears no hardware, so its simulator is sending made-up people"
            fix = (
                f"{_NOTHING_HEARD_FIX} Start RuView with --source esp32 to keep the simulator off."
            )
            yield Finding("problem", "simulated", subject, message, fix)
        elif counts["repeats"] or counts["offline"]:
            message = "the frames are frozen: RuView repeats its last one, as no node is sending"
            yield Finding("problem", "frozen", subject, message, NODE_FIX)
        else:
            message = f"no reading came in {seconds:g} s"
            yield Finding("problem", "no_readings", subject, message, _NOTHING_HEARD_FIX)
        if counts["malformed"]:
            message = f"{counts['malformed']} of {counts['messages']} messages could not be read"
            fix = "Upgrade ruview-actors; `ruview-actors record FILE` captures them for a report."
            yield Finding("warning", "malformed", subject, message, fix)
        withheld = {n: why for n, why in self._withheld.items() if n not in self._with_rates}
        for reason in dict.fromkeys(withheld.values()):
            nodes = named_nodes(
                check.ids([node for node, why in withheld.items() if why == reason])
            )
            message = f"RuView withholds breathing and heart rates of {nodes} {reason[0]}"
            yield Finding("warning", "vitals_withheld", subject, message, reason[1])
