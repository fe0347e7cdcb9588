"""Each system in the comparison: how it is installed, started and sent a numbered event."""
