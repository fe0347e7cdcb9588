"""Helpers for text, JSON, durations and the environment, with no knowledge of triggers."""
