"""Keeps each scenario's latest results between its markers in the performance page."""

import inspect
import os
import platform
import re
from collections.abc import Iterable, Sequence
from datetime import date
from pathlib import Path

import psutil

from bench.builds import ROOT
from bench.results import Bars, Row

PAGE = ROOT / "docs" / "performance.md"
_SECTION = re.compile(r"<!-- bench:(\w+) -->\n(.*?)<!-- /bench:\1 -->", re.DOTALL)
_HEADLINES = {  # which rows of a scenario open the page
    "throughput": "ruview_actors|fastest peer",
    "latency": "1,000 clients.*ruview_actors.*median \\|",
    "endurance": "p99 over|pause",
    "features": "over plain",
    "push": "bare loop",
    "stdio": "beside `serve`",
    "ingest": "50 frames/s|At rest",
    "memory": "every default",
    "history": "Fall packet",
}


def publish(name: str, description: str, results: Sequence[Row | Bars], page: Path = PAGE) -> None:
    title, _, prose = inspect.cleandoc(description).partition("\n")
    rows = [result for result in results if isinstance(result, Row)]
    parts = [f"## {title.rstrip('.')}", prose.strip(), _table(rows)]
    for bars in results:
        if isinstance(bars, Bars):
            from bench.plots import draw

            draw(bars, page.parent / "plots" / f"{bars.name}.svg")
            parts.append(f"![{bars.title}](plots/{bars.name}.svg)")
    parts.append(f"`just bench {name}`, {date.today()}.")
    text = _with_section(page.read_text(), name, "\n\n".join(filter(None, parts)))
    text = _with_section(text, "machine", _machine())
    page.write_text(_with_section(text, "summary", _summary(text)))


def _with_section(text: str, name: str, content: str) -> str:
    section = f"<!-- bench:{name} -->\n\n{content}\n\n<!-- /bench:{name} -->"
    for match in _SECTION.finditer(text):
        if match[1] == name:
            return text[: match.start()] + section + text[match.end() :]
    return f"{text}\n{section}\n"


def _line(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _table(rows: Sequence[Row]) -> str:
    table = [("Measure", "Figure", "Target", "Result", "Notes"), *(row.cells() for row in rows)]
    used = [column for column in zip(*table, strict=True) if any(column[1:])]
    lines = [_line(cells) for cells in zip(*used, strict=True)]
    return "\n".join([*lines[:1], _line(["---"] * len(used)), *lines[1:]])


def _summary(text: str) -> str:
    """One screen: the headline rows, and a link to each scenario with its targets met."""
    lines = [_line(["Scenario", "Measure", "Figure", "Target", "Result"]), _line(["---"] * 5)]
    links = []
    for name, content in _SECTION.findall(text):
        if heading := re.search(r"^## (.*)", content, re.MULTILINE):
            for row in re.findall(r"^\| (.*) \|$", content, re.MULTILINE):
                if name in _HEADLINES and re.search(_HEADLINES[name], row):
                    measure, *cells = row.split(" | ")[:4]
                    lines.append(_line([heading[1], measure, *cells]))
            anchor = re.sub(r"[^\w -]", "", heading[1].lower()).replace(" ", "-")
            met, missed = (content.count(f"| {word} |") for word in ("met", "missed"))
            score = f" {met}/{met + missed}" if met + missed else ""
            links.append(f"[{heading[1]}](#{anchor}){score}")
    return "\n".join([*lines, "", f"Targets met in each scenario: {' · '.join(links)}"])


def _machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory_gb = psutil.virtual_memory().total / 2**30
    return (
        f"Measured on {model[1] if model else platform.machine()} with {os.cpu_count()} cores and "
        f"{memory_gb:.0f} GB of memory, under Linux {platform.release().partition('-')[0]} and "
        f"Python {platform.python_version()}."
    )
