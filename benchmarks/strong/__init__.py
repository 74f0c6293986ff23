"""Simulated worlds with a strong executor, in which metasearch and gepa are compared."""
