"""The rule-based extractor, which runs on spaCy's dependency trees."""
