"""The ten semantic primitives, as state machines that are handed the time."""
