"""A cache simulator, which replays the accesses of a list of launches."""
