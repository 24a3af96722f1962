"""What the home remembers: its events, its minutes and the household's saved state."""
