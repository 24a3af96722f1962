"""A temporary home, so that made-up or replayed data never mixes with the real record."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import attrs

from ruview_actors.policy.document import Document, Grant, render
from ruview_actors.policy.scopes import Scope
from ruview_actors.settings.home import Home
from ruview_actors.settings.resolved import Settings


@contextmanager
def throwaway_home(settings: Settings, *, keep_policy: bool) -> Iterator[Settings]:
    """Without `keep_policy`, everyone has every scope."""
    with tempfile.TemporaryDirectory(prefix="ruview-", ignore_cleanup_errors=True) as name:
        home = Home.at(Path(name))
        if keep_policy:
            home = attrs.evolve(settings.home, data_dir=Path(name))
        else:
            home.policy_file.write_bytes(
                render(Document(everyone=(Grant((Scope.ALL, Scope.AUDIT)),)))
            )
        yield attrs.evolve(settings, home=home, vector_file=None)
