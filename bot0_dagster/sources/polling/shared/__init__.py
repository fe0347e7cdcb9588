"""Options and code that several built-in detectors use."""
