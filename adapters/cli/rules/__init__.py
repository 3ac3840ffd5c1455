"""The work of the command group `rules`."""
