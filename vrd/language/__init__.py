"""Concept and predicate names, the lexicon and word classes, shared by text, labels and search."""
