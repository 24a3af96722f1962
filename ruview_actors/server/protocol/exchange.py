"""What passes between a transport and the methods."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, nullcontext

import attrs
import trio
from msgspec import Struct

from ruview_actors.access.rules import Identity
from ruview_actors.server.protocol.jsonrpc import Request, RequestId
from ruview_actors.server.protocol.versions import Version
from ruview_actors.sessions.quota import Quota
from ruview_actors.sessions.session import Session

Notify = Callable[[bytes], None]


class Peer(Struct, gc=False):
    who: Identity
    session: Session | None
    version: Version


@attrs.frozen
class Deferred:
    """An answer that takes time. The transport runs it in a task."""

    # Gives the response, or None once cancelled. `Notify` sends on the request's own stream.
    run: Callable[[Notify], Awaitable[bytes | None]]
    cancel: Callable[[], None]


class Abandoned(Exception):
    """The client no longer wants the answer."""


@attrs.frozen
class Exchange:
    """A deferred method's view of its request."""

    request_id: RequestId
    peer: Peer
    notify: Notify
    _interest: trio.CancelScope
    _streams: Quota

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Cancellation cuts short only this part of a request, so no write stays half done."""
        session = self.peer.session
        held = session.held() if session else nullcontext()
        with self._streams.taken(self.peer.who.agent), held, self._interest:
            yield
        if self._interest.cancelled_caught:
            raise Abandoned


# A method gives its result as a JSON object, or work that will.
Work = Callable[[Exchange], Awaitable[bytes]]
Method = Callable[[Request, Peer], bytes | Work]
