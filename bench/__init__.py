"""Benchmarks. `python -m bench --help` lists them; docs/performance.md holds the results."""
