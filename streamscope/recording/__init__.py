"""Observing a running program. Traced programs import this package, so it imports nothing heavy."""
