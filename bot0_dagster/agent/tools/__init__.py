"""The built-in tools. `declaration` defines a tool, and `registry` lists them.

A tool function's name, parameters and docstring are sent to the model. The CLI imports this package, so
none of its modules may import pydantic-ai.
"""
