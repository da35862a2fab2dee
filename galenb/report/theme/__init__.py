"""What Sphinx reads as it builds the book: its settings and the style sheet."""
