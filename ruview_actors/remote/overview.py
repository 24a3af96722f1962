"""What `watch` shows: one look at every node, as a table."""

import time

import trio
from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from ruview_actors.errors import Code, printable
from ruview_actors.remote.connection import Answer, Lost, Refused, Remote

_ASK_AGAIN_S = 30  # after a denial, so that watching does not fill the audit trail with them
_UNKNOWN, _SIMULATED = "bold black on yellow", "bold white on magenta"
_COLUMNS = ("Node", "Room", "Presence", "Breathing", "Heart", "States")


class Overview:
    def __init__(self, remote: Remote) -> None:
        self._remote = remote
        self._nodes: list[Answer] = []  # outlives an outage, whose rows then say UNKNOWN
        self._denials: dict[tuple[str, str], tuple[float, Refused]] = {}

    async def look(self) -> Group:
        """Raises SetupError for a failure that will not pass."""
        notes: list[Text] = []
        try:
            listing = await self._remote.call("node.list")
            self._nodes = listing["nodes"]
            rows = [await self._row(node) for node in self._nodes]
            notes += [_link_note(link) for link in listing["upstreams"] if _is_down(link)]
            if listing["omitted"]:
                notes.append(Text(f"{listing['omitted']} more nodes are not shown."))
            if not rows:
                notes.append(_warning("No node has reported. `ruview-actors doctor` tells why."))
            for _, refusal in list(self._denials.values())[:1]:
                notes.append(Text(f"denied: {refusal.message}", "dim"))
        except (Lost, Refused) as error:
            self._denials.clear()  # they may have been this same pause
            rows = [[*_names(node), Text("UNKNOWN", _UNKNOWN)] for node in self._nodes]
            notes.append(_warning(str(error)))
        table = Table(*_COLUMNS, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        table.columns[2].no_wrap = True
        for column in table.columns:
            column.overflow = "fold"
        for row in rows:
            table.add_row(*row)
        heading = [Text(f"{time.strftime('%H:%M:%S')}  {self._remote.label}", "dim")]
        if any(node["simulated"] for node in self._nodes):
            heading.append(Text("SIMULATED rows are made up or replayed, not live.", _SIMULATED))
        return Group(*heading, *notes, table)

    async def _row(self, node: Answer) -> list[Text]:
        presence = _presence(await self._ask("presence.now", node))
        if node["simulated"]:
            presence = Text.assemble(("SIMULATED", _SIMULATED), " ", presence)
        return [
            *_names(node),
            presence,
            _rate(await self._ask("vitals.get_breathing", node), "breathing_rate_bpm"),
            _rate(await self._ask("vitals.get_heart_rate", node), "heartrate_bpm"),
            _states(await self._ask("primitives.list_active", node)),
        ]

    async def _ask(self, tool: str, node: Answer) -> Answer | Text:
        """A fresh answer, or the cell that says why there is none."""
        key, now = (tool, node["node_id"]), trio.current_time()
        if key in self._denials and now < self._denials[key][0]:
            return Text("denied", "dim")
        self._denials.pop(key, None)
        try:
            answer = await self._remote.call(tool, {"node_id": node["node_id"]})
        except Refused as refusal:
            if refusal.code != Code.POLICY_DENIED:
                return Text("UNKNOWN", _UNKNOWN)
            self._denials[key] = now + _ASK_AGAIN_S, refusal
            return Text("denied", "dim")
        if answer["ok"]:
            return answer
        if tool != "presence.now":
            return Text("unknown", "yellow")
        silent_ms = answer["last_seen_ms"]
        why = "no data" if silent_ms is None else f"silent {_span(silent_ms // 1000)}"
        return Text.assemble(("UNKNOWN", _UNKNOWN), f" {why}")


def _names(node: Answer) -> list[Text]:
    name = f"{node['node_id']} {node['name']}" if node["name"] else node["node_id"]
    return [Text(printable(name)), Text(printable(node["room"] or ""))]


def _presence(answer: Answer | Text) -> Text:
    if isinstance(answer, Text):
        return answer
    if not answer["present"]:
        return Text("nobody")
    count = answer["n_persons"]
    return Text(f"present ({count:d})" if count else "present", "bold green")


def _rate(answer: Answer | Text, key: str) -> Text:
    if isinstance(answer, Text):
        return answer
    if answer[key] is not None:
        return Text(f"{answer[key]:.0f}/min")
    return Text("withheld" if answer.get("reason") == "withheld_upstream" else "-", "dim")


def _states(answer: Answer | Text) -> Text:
    if isinstance(answer, Text):
        return answer
    names = (printable(state["primitive"]).replace("_", " ") for state in answer["primitives"])
    return Text(", ".join(names))


def _is_down(link: Answer) -> bool:
    return bool(link["state"] != "connected")


def _link_note(link: Answer) -> Text:
    cause = link["last_error"] or "no answer yet"
    return _warning(f"No link to the {link['kind']} at {link['address']}: {cause}")


def _warning(text: str) -> Text:
    return Text(printable(text), "bold yellow")


def _span(seconds: int) -> str:
    if seconds < 120:
        return f"{seconds}s"
    return f"{seconds // 60}m" if seconds < 7200 else f"{seconds // 3600}h"
