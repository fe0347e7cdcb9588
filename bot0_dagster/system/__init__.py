"""Operating-system services: subprocesses, the sandbox, fork servers, ports and process identity."""
