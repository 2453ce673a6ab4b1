"""Run the notebooks into one folder, and build them into a book."""
