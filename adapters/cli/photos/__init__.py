"""The work of the command group `photos`.

Modules that need the `photos` extra are imported inside the functions, after the check that it is installed.
"""
