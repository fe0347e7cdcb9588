"""Adapts the tools of MCP servers, Composio toolkits and LangChain files to `Tool` declarations."""
