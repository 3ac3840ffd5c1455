"""Implements the rule engine: parsing, type checking, forward chaining, conflict resolution and explanation."""
