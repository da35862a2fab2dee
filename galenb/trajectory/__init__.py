"""What galenb adds to the papers: summaries of a history that use time, a forecaster and a stager."""
