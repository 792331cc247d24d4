"""Terminal, Markdown, CSV and HTML views of results."""
