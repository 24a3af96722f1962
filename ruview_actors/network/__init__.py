"""Outgoing connections over HTTP and MQTT, and their failures in our own words."""
