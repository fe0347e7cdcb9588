"""Renders pages in Chromium, for the `browser` and `visual` sources."""
