"""Checks the rule engine's decisions against durable-rules, an independent Rete engine."""
