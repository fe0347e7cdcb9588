"""The HTTP gateway: webhooks, the REST API, MCP and the console."""
