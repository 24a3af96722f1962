"""How clients reach the tools: MCP, its transports, and the dashboard."""
