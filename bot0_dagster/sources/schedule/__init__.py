"""The schedule source, which fires at each slot of a cron expression."""
