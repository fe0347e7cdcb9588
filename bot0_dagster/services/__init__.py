"""The operations that the CLI, the API, the console and MCP share. Each takes and returns typed values."""
