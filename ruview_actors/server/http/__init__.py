"""An HTTP/1.1 server on httptools, and the MCP endpoints on it."""
