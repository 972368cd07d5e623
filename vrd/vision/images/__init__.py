"""Decoding photos and drawing scene graphs on them."""
