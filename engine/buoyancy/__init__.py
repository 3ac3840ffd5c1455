"""Computes memory buoyancy (the current relevance of a thing) and forecasts the use of documents."""
