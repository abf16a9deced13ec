"""The two core topics: their names and keys, and how to read them one whole write at a time."""
