"""The REST API. Each route translates to a service, and returns what the command's `--json` prints."""
