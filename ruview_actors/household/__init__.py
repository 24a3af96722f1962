"""What the readings mean. One state machine owns every room, fall and primitive."""
