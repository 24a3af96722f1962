"""From upstream to the cache: `links` read the `wire` and hand observations to `ingest`."""
