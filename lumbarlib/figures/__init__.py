"""The book's style, and the marks and figures that several chapters draw."""
