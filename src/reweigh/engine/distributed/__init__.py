"""Growing one tree on the rows of several shards."""
