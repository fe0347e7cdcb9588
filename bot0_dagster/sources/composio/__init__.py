"""The Composio source, with its REST client and the proxy through which scripts call Composio."""
