"""The memory of the home: rooms, events, history and alerts."""
