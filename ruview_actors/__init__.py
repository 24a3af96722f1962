"""Supervised Trio actors that bridge RuView WiFi sensing to AI agents over MCP."""

__version__ = "0.1.0"
