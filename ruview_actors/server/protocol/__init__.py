"""MCP for every transport: bytes in, bytes out. It uses Trio to wait, and touches no socket."""
