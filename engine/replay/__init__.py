"""Evaluates buoyancy models and policies at past dates against the usage that followed."""
