"""The `compact` network and its modules."""
