"""Writing, reading and removing stored scene graphs."""
