"""The command-line interface. Each command only translates to a service."""
