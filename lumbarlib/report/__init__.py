"""Results laid out for reading: what several chapters, or a command without pages, need of it."""
