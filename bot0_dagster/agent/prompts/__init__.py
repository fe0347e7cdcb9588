"""Builds the instructions and the first messages of a conversation."""
