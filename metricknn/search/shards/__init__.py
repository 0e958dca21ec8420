"""Cutting the references into shards that fit a device or a worker, and joining their answers."""
