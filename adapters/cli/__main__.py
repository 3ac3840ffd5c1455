"""Runs the `ebbtide` command as `python -m ebbtide.adapters.cli`."""

from ebbtide.adapters.cli.main import run

run()
