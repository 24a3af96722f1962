"""A token bucket for each agent."""


class RateLimit:
    """Keeps one number for each agent that has a credential: when its bucket is full again."""

    def __init__(self, calls_per_s: float) -> None:
        self.calls_per_s = calls_per_s
        self._interval = 1 / calls_per_s
        self._burst_s = max(1.0, self._interval)
        self._full_at: dict[str, float] = {}

    def delay(self, agent: str, now: float) -> float:
        """Take one call from the bucket and return 0, or return the seconds until one is there."""
        debt = self._full_at.get(agent, now) - now
        debt = (debt if debt > 0 else 0) + self._interval
        if debt > self._burst_s + self._interval / 100:  # slack for rounding
            return debt - self._burst_s
        self._full_at[agent] = now + debt
        return 0
