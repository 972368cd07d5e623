"""The relation model: its networks, prior, recipe and files."""
