"""The knowledge base: text readers, extraction, counts and look-ups. Independent of the vision code."""
