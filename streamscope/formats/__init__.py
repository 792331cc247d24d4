"""Files of other tools, recognised by content."""
