"""Runs a model and its tools for one attempt. `loop.run_agent_loop` is the entry point."""
