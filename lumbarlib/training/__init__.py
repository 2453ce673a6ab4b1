"""One training loop for every family and recipe."""
