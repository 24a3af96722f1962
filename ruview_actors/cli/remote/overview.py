"""What `watch` shows: one look at every node, as a table."""

import time

from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from ruview_actors.cli.remote.connection import Answer, Lost, Refused, Remote
from ruview_actors.cli.remote.survey import Survey
from ruview_actors.model.errors import Code
from ruview_actors.model.text import printable
from ruview_actors.model.times import spoken_duration

_UNKNOWN, _SIMULATED = "bold black on yellow", "bold white on magenta"
_COLUMNS = ("Node", "Room", "Presence", "Breathing", "Heart", "States")


class Overview:
    def __init__(self, remote: Remote) -> None:
        self._survey = Survey(remote)
        self._nodes: list[Answer] = []  # outlives an outage, whose rows then say UNKNOWN

    async def look(self) -> Group:
        """Raises SetupError for a failure that will not pass."""
        remote, notes = self._survey.remote, []
        try:
            listing = await remote.call("node.list")
            self._nodes = listing["nodes"]
            rows, denial = await self._rows()
            notes += [_link_note(link) for link in listing["upstreams"] if _is_down(link)]
            if listing["omitted"]:
                notes.append(Text(f"{listing['omitted']} more nodes are not shown."))
            if not rows:
                notes.append(_warning("No node has reported. `ruview-actors doctor` tells why."))
            if denial:
                notes.append(Text(f"denied: {denial.message}", "dim"))
        except (Lost, Refused) as error:
            self._survey.forget_denials()  # they may have been this same pause
            rows = [[*_names(node), Text("UNKNOWN", _UNKNOWN)] for node in self._nodes]
            notes.append(_warning(str(error)))
        table = Table(*_COLUMNS, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        table.columns[2].no_wrap = True
        for column in table.columns:
            column.overflow = "fold"
        for row in rows:
            table.add_row(*row)
        heading = [Text(f"{time.strftime('%H:%M:%S')}  {remote.label}", "dim")]
        if any(node["simulated"] for node in self._nodes):
            heading.append(Text("SIMULATED rows are made up or replayed, not live.", _SIMULATED))
        return Group(*heading, *notes, table)

    async def _rows(self) -> tuple[list[list[Text]], Refused | None]:
        """Also the first denial, whose message has the command that grants it."""
        ask, ids = self._survey.ask, [node["node_id"] for node in self._nodes]
        states = await ask("primitives.list_active", ids)
        presence = await ask("presence.now", ids)
        # An empty room has no rates, so biometrics are not asked for there.
        answers = zip(ids, presence, strict=True)
        ids = [i for i, seen in answers if isinstance(seen, Refused) or seen.get("present", True)]
        breathing = dict(zip(ids, await ask("vitals.get_breathing", ids), strict=True))
        heart = dict(zip(ids, await ask("vitals.get_heart_rate", ids), strict=True))
        rows = [
            [
                *_names(node),
                Text.assemble(_simulated(node), _presence(seen)),
                _rate(breathing.get(node["node_id"]), "breathing_rate_bpm"),
                _rate(heart.get(node["node_id"]), "heartrate_bpm"),
                _states(active),
            ]
            for node, seen, active in zip(self._nodes, presence, states, strict=True)
        ]
        outcomes = (*presence, *breathing.values(), *heart.values(), *states)
        denials = (o for o in outcomes if isinstance(o, Refused) and o.code == Code.POLICY_DENIED)
        return rows, next(denials, None)


def _names(node: Answer) -> list[Text]:
    name = f"{node['node_id']} {node['name']}" if node["name"] else node["node_id"]
    return [Text(printable(name)), Text(printable(node["room"] or ""))]


def _simulated(node: Answer) -> Text:
    return Text.assemble(("SIMULATED", _SIMULATED), " ") if node["simulated"] else Text()


def _presence(answer: Answer | Refused) -> Text:
    if isinstance(answer, Refused):
        is_denial = answer.code == Code.POLICY_DENIED
        return Text.assemble(("UNKNOWN", _UNKNOWN), " denied" if is_denial else "")
    if not answer["ok"]:
        silent_ms = answer["last_seen_ms"]
        why = "no data" if silent_ms is None else f"silent {spoken_duration(silent_ms / 1000)}"
        return Text.assemble(("UNKNOWN", _UNKNOWN), f" {why}")
    if not answer["present"]:
        return Text("nobody")
    count = answer["n_persons"]
    return Text(f"present ({count:d})" if count else "present", "bold green")


def _rate(answer: Answer | Refused | None, key: str) -> Text:
    if answer is None:
        return Text("-", "dim")
    if isinstance(answer, Refused) or not answer["ok"]:
        return _lacking(answer)
    if answer[key] is not None:
        return Text(f"{answer[key]:.0f}/min")
    return Text("withheld" if answer.get("reason") == "withheld_upstream" else "-", "dim")


def _states(answer: Answer | Refused) -> Text:
    if isinstance(answer, Refused) or not answer["ok"]:
        return _lacking(answer)
    names = (printable(state["primitive"]).replace("_", " ") for state in answer["primitives"])
    return Text(", ".join(names))


def _lacking(answer: Answer | Refused) -> Text:
    if isinstance(answer, Refused) and answer.code == Code.POLICY_DENIED:
        return Text("denied", "dim")
    return Text("unknown", "yellow")


def _is_down(link: Answer) -> bool:
    return bool(link["state"] != "connected")


def _link_note(link: Answer) -> Text:
    cause = link["last_error"] or "no answer yet"
    return _warning(f"No link to the {link['kind']} at {link['address']}: {cause}")


def _warning(text: str) -> Text:
    return Text(printable(text), "bold yellow")
