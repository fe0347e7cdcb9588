"""The confined fork server in which detectors run, and its client."""
