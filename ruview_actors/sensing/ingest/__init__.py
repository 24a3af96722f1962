"""One actor for each node, which merges its sources into records for the cache."""
