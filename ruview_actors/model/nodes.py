"""Node ids, and the sets of them that a caller may hear of."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from msgspec import Struct

from ruview_actors.model.text import first_of

SIMULATOR = "sim-1"
PSEUDONYM_PREFIX = "bfld-"


class NodeId(NamedTuple):
    """A node's id taken apart: `annex.3` is node `3` of the server `annex`."""

    server: str  # "" for the unnamed one
    local: str

    @classmethod
    def parse(cls, text: str) -> "NodeId":
        server, _, local = text.rpartition(".")
        return cls(server, local)

    def __str__(self) -> str:
        return f"{self.server}.{self.local}" if self.server else self.local

    @property
    def is_simulator(self) -> bool:
        return self.local == SIMULATOR

    @property
    def is_pseudonym(self) -> bool:
        """That of a BFLD source, which speaks only when it has something to say."""
        return self.local.startswith(PSEUDONYM_PREFIX)


def natural_order(node_id: str) -> tuple[str, int, str]:
    """A sort key: by server, and then as people count."""
    return NodeId.parse(node_id).server, len(node_id), node_id


def named_nodes(node_ids: Collection[str]) -> str:
    """Such as `nodes 1, 2`."""
    return f"node{'s' * (len(node_ids) > 1)} {first_of(sorted(node_ids, key=natural_order), 12)}"


class NodeFilter(Struct, frozen=True, gc=False):
    """Some nodes or, with no `ids`, every node, later ones too."""

    ids: frozenset[str] | None = None

    @property
    def is_all(self) -> bool:
        return self.ids is None

    def __contains__(self, node_id: str) -> bool:
        return self.ids is None or node_id in self.ids

    def __and__(self, other: "NodeFilter") -> "NodeFilter":
        if self.ids is None or other.ids is None:
            return other if self.ids is None else self
        return NodeFilter(self.ids & other.ids)

    def __or__(self, other: "NodeFilter") -> "NodeFilter":
        if self.ids is None or other.ids is None:
            return ALL_NODES
        return NodeFilter(self.ids | other.ids)

    def covers(self, node_ids: Iterable[str]) -> bool:
        return self.ids is None or self.ids.issuperset(node_ids)

    def among(self, node_ids: Sequence[str]) -> Sequence[str]:
        return node_ids if self.ids is None else tuple(filter(self.ids.__contains__, node_ids))

    def touches(self, server: str) -> bool:
        """Whether it holds any node of this server."""
        return self.ids is None or any(NodeId.parse(each).server == server for each in self.ids)


ALL_NODES = NodeFilter()
NO_NODES = NodeFilter(frozenset())
