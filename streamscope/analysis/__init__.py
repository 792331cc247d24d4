"""Questions asked of a trace. Each analysis returns data that carries its own warnings."""
