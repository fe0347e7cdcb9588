"""Records the file changes of tool calls, and reverses them."""
