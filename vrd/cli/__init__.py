"""The commands: each parses its arguments, calls a service and prints."""
