"""The latest readings: one actor writes them, and everyone else reads immutable records."""
