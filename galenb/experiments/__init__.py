"""The papers' experiments and ours. Each function returns a tidy DataFrame."""
