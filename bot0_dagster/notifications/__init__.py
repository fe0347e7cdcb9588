"""Renders notifications, and delivers those in the outbox."""
