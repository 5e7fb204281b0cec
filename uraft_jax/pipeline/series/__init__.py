"""A recording to a result file: scheduling, shards and resuming."""
