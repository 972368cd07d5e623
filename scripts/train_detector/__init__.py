"""Training the everyday detector's head."""
