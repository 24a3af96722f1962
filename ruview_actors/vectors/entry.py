"""One kept pose."""

import hashlib
import struct
from collections.abc import Callable

import attrs
from msgspec import Struct

from ruview_actors.vectors.embedding import DIMENSIONS

SUPPLIED = "supplied"
PACKED = struct.Struct(f"<{DIMENSIONS}f")


class PoseEntry(Struct, frozen=True, gc=False):
    node_id: str
    origin: str
    simulator: bool
    person: int  # its place in the frame; 0 if supplied
    timestamp_ms: int
    embedding: bytes  # PACKED

    @property
    def supplied(self) -> bool:
        return self.origin == SUPPLIED

    @property
    def fingerprint(self) -> bytes:
        """Equal for the same posture at the same node, so storing it twice keeps one."""
        return hashlib.blake2s(self.embedding + self.node_id.encode(), digest_size=8).digest()

    @property
    def vector_id(self) -> str:
        if self.supplied:
            return f"{self.node_id}:{SUPPLIED}:{self.fingerprint.hex()}"
        return f"{self.node_id}:{self.person}:{self.timestamp_ms}"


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
