"""Faults under a steady flow of numbered items, followed by a check of the invariants."""
