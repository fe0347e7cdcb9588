"""Processes stored events: the claim loop, attempts, retries, holds, commands and digests."""
