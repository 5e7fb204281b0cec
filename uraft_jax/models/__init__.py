"""Flax networks and their weights files."""
