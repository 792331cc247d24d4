"""Which waits cost most, and where the rest of the time goes."""
