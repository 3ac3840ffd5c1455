"""Implements the targets, which execute the steps of a plan."""
