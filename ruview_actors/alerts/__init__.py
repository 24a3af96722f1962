"""Tells people: the `[[alerts]]` rules, and an actor that delivers for each."""
