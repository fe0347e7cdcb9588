"""Polled sources: the engine that runs and commits polls, and one package for each kind."""
