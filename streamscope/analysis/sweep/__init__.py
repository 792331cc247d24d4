"""Reads a sweep: the figures of each point, and what limits each curve."""
