"""The `api` source, which polls a JSON endpoint or a Composio tool."""
