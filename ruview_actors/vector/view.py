"""The part of the collection that one search may speak of."""

from collections.abc import Callable

import attrs


@attrs.frozen(kw_only=True)
class View:
    simulator: bool = False  # the simulator's poses, or the real ones; never both
    node_id: str | None = None
    # Given a node and whether its pose was supplied. None if every node is granted.
    granted: Callable[[str, bool], bool] | None = None

    @property
    def is_whole(self) -> bool:
        return self.node_id is None and self.granted is None

    def shows(self, node_id: str, *, supplied: bool) -> bool:
        return self.node_id in (None, node_id) and (
            self.granted is None or self.granted(node_id, supplied)
        )
