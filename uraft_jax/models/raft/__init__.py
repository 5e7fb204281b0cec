"""The `raft32` network and its modules."""
