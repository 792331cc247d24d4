"""Commands run many times."""
