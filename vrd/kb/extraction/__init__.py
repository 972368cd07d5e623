"""Triplet extraction: the rule-based and the neural extractor, and their shared postprocessing."""
