"""The manual source, which fires only on request."""
