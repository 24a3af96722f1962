"""Plain data that every part shares: readings, node ids, events, errors and times."""
