"""Asks a bridge over MCP, with the official client: what `call`, `watch` and `wait` run on."""
