"""Defines plans, the steps that execute them, and the restrictions on moving files."""
