"""The webhook source, and the parts of HTTP intake that every pushed source shares."""
