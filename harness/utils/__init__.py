"""Files, text and progress, for every other package."""
