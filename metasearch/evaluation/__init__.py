"""Scoring designs: episodes, racing and statistics."""
