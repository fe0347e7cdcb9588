"""The web console: server-rendered pages that translate to services."""
