"""Schedules, runs and commits the polls of every kind."""
