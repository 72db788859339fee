"""One reader for each foreign format, and the recognition of formats by content."""
