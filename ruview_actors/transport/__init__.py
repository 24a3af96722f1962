"""The ways in: HTTP and stdio. Both hand their messages to the one protocol core."""
