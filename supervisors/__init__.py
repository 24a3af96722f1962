"""Supervision trees, bounded mailboxes and calls for Trio, after Erlang's OTP."""

from ._child import Child, Context
from ._dynamic import DynamicSupervisor
from ._errors import (
    CalleeDied,
    CallError,
    CallTimeout,
    Killed,
    NotRunning,
    SupervisorFailed,
    TooManyChildren,
)
from ._events import Event, Monitor
from ._ref import MailboxStatistics, Overflow, Ref
from ._reply import Reply
from ._restarts import Backoff, Restart
from ._supervisor import Strategy, Supervisor
from ._tree import Snapshot, Tree, open_tree

__all__ = [
    "Backoff",
    "CallError",
    "CallTimeout",
    "CalleeDied",
    "Child",
    "Context",
    "DynamicSupervisor",
    "Event",
    "Killed",
    "MailboxStatistics",
    "Monitor",
    "NotRunning",
    "Overflow",
    "Ref",
    "Reply",
    "Restart",
    "Snapshot",
    "Strategy",
    "Supervisor",
    "SupervisorFailed",
    "TooManyChildren",
    "Tree",
    "open_tree",
]
