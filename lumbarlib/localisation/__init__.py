"""Find a study's disc levels with the shipped level finder, and from them the point of each finding."""
