"""`python -m bench.hold`: keeps our server under load, for a profiler."""

import shlex
import sys

import click

from bench.clients import Era
from bench.harness import open_bench
from bench.load import Group
from bench.product import installed
from bench.reads import reads
from bench.results import figure
from bench.upstream import Fleet


@click.command(context_settings={"show_default": True})
@click.option("--read", default="presence.now", type=click.Choice([*reads(Fleet())]))
@click.option("--era", default=Era.SESSIONS.value, type=click.Choice([era.value for era in Era]))
@click.option("--clients", default=64, help="0 leaves the server to its ingest.")
@click.option("--rate", type=float, help="Calls a second in open loop. Default: closed loop.")
@click.option("--nodes", default=3)
@click.option("--frames", default=10.0, help="CSI frames a second from each node.")
@click.option("--seconds", default=10)
@click.option(
    "--python",
    default=shlex.quote(sys.executable),
    show_default=False,
    help="What stands before `-m ruview_actors`: 'py-spy record -o out.svg -- python', "
    "or 'python -m cProfile -o out.prof'.",
)
def main(
    read: str,
    era: str,
    clients: int,
    rate: float | None,
    nodes: int,
    frames: float,
    seconds: int,
    python: str,
) -> None:
    """Print the server's pid, then its figures every two seconds."""
    fleet = Fleet(nodes, csi_per_s=frames)
    with (
        open_bench(quick=False) as bench,
        installed(bench.generator, fleet) as installation,
        installation.serving(shlex.split(python)) as server,
    ):
        process, calls = server.process, reads(fleet)[read]
        click.echo(f"pid {process.pid}, port {server.port}")
        server.wait_for(*calls)
        group = clients and Group(server.clients(clients, Era(era)), [calls], rate)
        for _ in range(0, seconds, 2):
            if not group:
                click.echo(f"{figure(process.cpu_share(2) * 100, '%')} of a core")
                continue
            used = process.cpu_s()
            timing = bench.load(group, 2, warmup_s=0)
            cost = figure((process.cpu_s() - used) / (2 * timing.per_s) * 1e6, "µs")
            click.echo(f"{figure(timing.per_s, 'calls/s')}, {timing.spread}, {cost} of CPU a call")


if __name__ == "__main__":
    main()
