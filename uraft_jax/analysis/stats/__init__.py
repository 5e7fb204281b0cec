"""Statistics of a result. A series is read in blocks, so memory use does not grow with its length."""
