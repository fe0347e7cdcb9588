"""Confines an agent's file access and shell commands."""
