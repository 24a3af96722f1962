"""What can go wrong, and how a crash is put into words."""


class CallError(Exception):
    """A message or a call did not get through."""


class NotRunning(CallError):
    """The actor or supervisor is not there, so nothing was delivered."""


class CalleeDied(CallError):
    """The actor ended before it replied. It may have done the work."""


class CallTimeout(CallError):
    """No reply came in time. The actor may still do the work."""


class TooManyChildren(Exception):
    """A dynamic supervisor is at its `max_children`."""


class Killed(Exception):
    """The exit reason of a run that `Tree.kill` ended."""


class SupervisorFailed(Exception):
    """A child failed to start, or ended too often. `__cause__` is the actor's own error."""


def supervisor_failure(summary: str, error: Exception | None) -> SupervisorFailed:
    """Keep the actor's error as the direct cause, however many levels it escalates through."""
    if error is None:
        return SupervisorFailed(summary)
    if isinstance(error, SupervisorFailed):
        failure = SupervisorFailed(f"{summary}: {error}")
        failure.__cause__ = error.__cause__
    else:
        failure = SupervisorFailed(f"{summary}: {type(error).__name__}: {error}".removesuffix(": "))
        failure.__cause__ = error
    return failure


def unwrap(error: BaseException) -> BaseException:
    """Strip the groups that nurseries put around a lone exception."""
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    return error
