class StreamscopeError(Exception):
    """Bad input, or nothing to observe. The message is one line: the file, the cause and the remedy."""
