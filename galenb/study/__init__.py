"""The work on a user's own cohort: what is in it, the models that it supports, and their results."""
