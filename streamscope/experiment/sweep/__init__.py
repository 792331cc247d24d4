"""Runs N copies of a command together, for several N, and measures their throughput."""
