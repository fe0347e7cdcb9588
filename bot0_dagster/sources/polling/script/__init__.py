"""The `script` source, which runs the user's own detection script."""
