"""Pairing, statistics and verdicts over Measurements."""
