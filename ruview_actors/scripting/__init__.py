"""A sensing server's stream for scripts, with no bridge in between."""
