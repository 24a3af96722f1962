"""Carries a local client's messages to the running `serve`, with the standard library alone."""
