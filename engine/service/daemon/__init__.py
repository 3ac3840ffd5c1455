"""Keeps spaces in memory and runs their scheduled jobs."""
