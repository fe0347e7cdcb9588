"""Data that a released version made, and the script that generates it."""
