"""The neural extractor: a small network that needs no dependency parser."""
