"""Stand-ins for a sensing server: a scripted household, and a recording."""
