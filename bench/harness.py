"""What a scenario is handed."""

import os
import resource
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import attrs

from bench.load import Generator, Group, Timing, open_generator
from bench.processes import GENERATOR_CORE, SERVER_CORE
from bench.product import Server, installed
from bench.upstream import Fleet

HOUSEHOLD = Fleet()


@attrs.frozen
class Bench:
    generator: Generator
    quick: bool
    homes: Path | None = None  # the folder of real homes

    @property
    def rounds(self) -> range:
        return range(1 if self.quick else 3)

    def seconds(self, full: float) -> float:
        return full / 5 if self.quick else full

    def count(self, full: int) -> int:
        return max(1, round(self.seconds(full)))

    @contextmanager
    def serving(self, fleet: Fleet = HOUSEHOLD, **options: Any) -> Iterator[Server]:
        """Our server in a new home. `options` are those of `product.installed`."""
        with (
            installed(self.generator, fleet, **options) as installation,
            installation.serving() as server,
        ):
            yield server

    def load(self, group: Group, seconds: float, warmup_s: float = 0.3) -> Timing:
        return self.load_together([group], seconds, warmup_s)[0]

    def load_together(
        self, groups: list[Group], seconds: float, warmup_s: float = 0.3
    ) -> list[Timing]:
        """The times are those of a full run."""
        return self.generator.load(groups, self.seconds(seconds), self.seconds(warmup_s))


@contextmanager
def open_bench(*, quick: bool, homes: Path | None = None) -> Iterator[Bench]:
    if GENERATOR_CORE == SERVER_CORE:
        raise RuntimeError("the benchmarks need two cores")
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    os.sched_setaffinity(0, {GENERATOR_CORE})
    with open_generator() as generator:
        yield Bench(generator, quick, homes)
