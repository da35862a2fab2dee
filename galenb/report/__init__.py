"""From notebooks to a report: what a notebook shows and saves, and the command that runs them all."""
