"""Pose vectors: embedding, keeping and searching them."""
