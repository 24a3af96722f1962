"""The `since` and `until` of a question."""

from datetime import tzinfo

from ruview_actors.model.errors import Code, Refusal
from ruview_actors.model.times import parse_time


def parse_range(
    since: str | None, until: str | None, *, now_ms: int, zone: tzinfo
) -> tuple[int, int | None]:
    """Unix ms. An `until` of 0 is a client's filler, and so is no end. Raises Refusal."""

    def parsed(name: str, text: str | None, after_ms: int | None) -> int:
        try:
            return parse_time(text or "0", now_ms=now_ms, zone=zone, after_ms=after_ms)
        except (ValueError, OverflowError, OSError) as error:
            raise Refusal(Code.INVALID_PARAMS, f"{name}: {error}") from None

    since_ms = max(0, parsed("since", since, None))
    until_ms = parsed("until", until, since_ms or None) or None
    if until_ms is not None and until_ms <= since_ms:
        raise Refusal(Code.INVALID_PARAMS, "since must be in the past, and before until.")
    return since_ms, until_ms
