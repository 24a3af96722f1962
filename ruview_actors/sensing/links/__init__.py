"""Connections to sensing servers and brokers, and the actors that keep them up."""
