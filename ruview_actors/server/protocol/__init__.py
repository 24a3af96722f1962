"""MCP without I/O: bytes in, bytes out, the same for every transport."""
