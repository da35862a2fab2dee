"""From notebooks to a report: what a notebook shows, and the command that runs them all."""
