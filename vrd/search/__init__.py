"""Phrase search: parsing a phrase, matching its words to stored names, and ranking photos."""
