"""`python -m galenb` is the `galenb` command."""

from galenb.report.cli import main

main()
