"""What sensors say: `links` read the `wire`, and `ingest` merges it into the `cache`."""
