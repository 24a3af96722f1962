"""`python -m bench`: runs scenarios, prints their rows and updates the performance page."""

import importlib
import pkgutil
import sys
import time
import traceback
from pathlib import Path

import click

from bench import page, scenarios
from bench.harness import open_bench
from bench.results import Bars, Row, at_least

NAMES = [module.name for module in pkgutil.iter_modules(scenarios.__path__)]


def run_scenario(
    name: str, *, quick: bool, publish: bool, homes: Path | None
) -> tuple[list[Row], bool]:
    """Its rows, and whether it ran to its end."""
    results: list[Row | Bars] = []
    description, finished = name, False
    try:
        scenario = importlib.import_module(f"{scenarios.__name__}.{name}")
        description = scenario.__doc__ or name
        with open_bench(quick=quick, homes=homes) as bench:
            for result in scenario.run(bench):
                results.append(result)
                if isinstance(result, Row):
                    click.echo("  {:<72} {:>16}  {:<24} {:<6}  {}".format(*result.cells()).rstrip())
        finished = True
    except Exception:
        traceback.print_exc()
        results.append(Row("Runs to the end", None, "", at_least(1), "the scenario failed here"))
    if publish:
        page.publish(name, description, results)
    return [result for result in results if isinstance(result, Row)], finished


@click.command(epilog=f"Scenarios: {', '.join(NAMES)}. For profiling: python -m bench.hold.")
@click.argument("names", metavar="[SCENARIO]...", nargs=-1, type=click.Choice(NAMES))
@click.option("--quick", is_flag=True, help="Short runs that show it works. Writes nothing.")
@click.option("--trial", is_flag=True, help="Runs of full length. Writes nothing.")
@click.option(
    "--homes",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The folder of real homes for `care`, which is left out without it.",
)
def main(names: tuple[str, ...], quick: bool, trial: bool, homes: Path | None) -> None:
    """Measure, and write each scenario's section of docs/performance.md.

    Exits with 1 if a scenario failed. A missed target is a result, not a failure.
    """
    if quick:
        click.echo("Quick figures mean little: no contender has time to warm up.")
    verdicts, failed = [], []
    for name in names or [each for each in NAMES if homes or each != "care"]:
        click.secho(name, bold=True)
        began = time.monotonic()
        rows, finished = run_scenario(name, quick=quick, publish=not (quick or trial), homes=homes)
        click.echo(f"  {'done' if finished else 'FAILED'} in {time.monotonic() - began:.0f} s")
        verdicts += [row.verdict for row in rows]
        if not finished:
            failed.append(name)
    click.echo(f"{verdicts.count('met')} targets met, {verdicts.count('missed')} missed")
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
