"""Evaluates models and rules against the history of a space, with backtests and rating rounds."""
