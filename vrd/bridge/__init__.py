"""Code that needs both text and photos: priors, caption grounding, feedback and explanations."""
