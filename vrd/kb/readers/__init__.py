"""Readers that convert users' files into documents of passages."""
