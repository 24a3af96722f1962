"""`doctor`: what is wrong, and how to fix it."""

import os
import shutil
import sys
import textwrap
from collections import Counter

import click
import msgspec
import trio

from ruview_actors.cli.diagnosis.findings import Finding
from ruview_actors.model.errors import SetupError, ungrouped
from ruview_actors.model.text import printable
from ruview_actors.settings.resolved import load_settings

_MARKS = {"ok": ("ok", "green"), "warning": ("WARNING", "yellow"), "problem": ("PROBLEM", "red")}


@click.command()
@click.option(
    "--json", "as_json", is_flag=True, help="One JSON object, with a code for each check."
)
@click.option(
    "--seconds",
    type=click.IntRange(1, 600),
    default=4,
    show_default=True,
    help="How long to listen to RuView.",
)
@click.option(
    "--try-port",
    "ports",
    type=click.IntRange(1, 65535),
    multiple=True,
    default=(3000, 8080),
    show_default=True,
    metavar="PORT",
    help="Where else on its host to look for a server that fails. Repeatable.",
)
def doctor(as_json: bool, seconds: int, ports: tuple[int, ...]) -> None:
    """Check RuView, the broker, Home Assistant, each room, the policy and the stored files.

    Changes nothing, and prints no reading or secret. Exits with 1 if there is a problem.
    """
    from ruview_actors.cli.diagnosis.checkup import diagnose
    from ruview_actors.cli.progress import timed_bar

    try:
        settings = load_settings(os.environ)
    except SetupError as error:
        fix = "Correct that, and run `ruview-actors doctor` again for the other checks."
        findings = [Finding("problem", "settings_invalid", "settings", str(error), fix)]
    else:
        with timed_bar("checking", seconds), ungrouped():
            findings = trio.run(diagnose, settings, seconds, ports)
    counts = Counter(finding.status for finding in findings)
    if as_json:
        click.echo(msgspec.json.encode({"ok": not counts["problem"], "findings": findings}))
    else:
        width = max(len(finding.subject) for finding in findings)
        for finding in findings:
            _show(finding, width)
        click.echo(f"\nProblems: {counts['problem']}. Warnings: {counts['warning']}.")
    raise SystemExit(1 if counts["problem"] else 0)


def _show(finding: Finding, width: int) -> None:
    mark, colour = _MARKS[finding.status]
    indent = " " * (width + 11)
    room = max(shutil.get_terminal_size().columns - len(indent), 30)
    texts = [finding.message, *([f"Fix: {finding.fix}"] if finding.fix else [])]
    lines = [printable(text) for text in texts]
    if sys.stdout.isatty():
        wrapper = textwrap.TextWrapper(room, break_long_words=False, break_on_hyphens=False)
        lines = [part for line in lines for part in wrapper.wrap(line)]
    head = f"{click.style(mark.ljust(7), colour)}  {finding.subject:<{width}}  "
    click.echo(head + f"\n{indent}".join(lines))
