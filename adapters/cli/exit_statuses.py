"""The exit statuses of all commands."""

SUCCESS = 0
FAILURE = 1  # the operation was refused, or failed in part
BAD_INPUT = 2  # nothing was changed
INTERRUPTED = 130
